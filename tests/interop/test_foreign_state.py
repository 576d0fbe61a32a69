"""What another library does to layouts, float modes and saved graphs does not change a result."""

import math

import jax
import numpy as np
import pytest
import torch

import retrograd as rg
from retrograd.interop import torch as torch_operators


def smooth(u):
    for i in range(1, len(u)):
        u[i] += math.sin(u[i - 1])
    return u


def test_a_column_of_a_tensor_has_a_gradient():
    layer, u = rg.interop.torch.wrap(smooth), torch.ones(6, 6, dtype=float, requires_grad=True)
    (expected,) = torch.autograd.grad(layer(u[:, 0].contiguous()).sum(), u)
    assert torch.equal(torch.autograd.grad(layer(u[:, 0]).sum(), u)[0], expected)


def test_subnormals_survive_under_jax_jit():
    halve = jax.jit(rg.interop.jax.wrap(lambda x: np.log(x * x)))
    assert np.isfinite(halve(np.full(2, 1e-20, np.float32))).all()


def test_a_graph_from_another_process_is_refused(monkeypatch):
    class Model(torch.nn.Module):
        def forward(self, x):
            return double(x)

    double, x = rg.interop.torch.wrap(lambda x: 2 * x), torch.ones(3)
    exported = torch.export.export(Model(), (x,))
    monkeypatch.setattr(torch_operators, "_in_graphs", {})
    torch.export.export(Model(), (x,))
    with pytest.raises(RuntimeError, match="another process"):
        exported.module()(x)
