"""Complex values through both operators, against each library's own derivatives."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from checks import wiggle

import retrograd as rg

Z, X = wiggle(6) + 1j * wiggle(6, 1.0), wiggle(6, 2.0)
same = partial(np.testing.assert_allclose, rtol=1e-10, atol=1e-10, strict=True)


def propagate(xp, z, x, c):
    """It is not holomorphic, so a wrong conjugate shows."""
    field = xp.fft.fft(z * xp.exp(1j * x)) * c + z.conj() ** 2
    return field, xp.sum(xp.abs(field) ** 2)


def cost(f):
    def total(z, x, c):
        field, power = f(z, x, c)
        return (field**3).sum().imag + power

    return total


JAX_TRANSFORMS = {
    "plain": lambda f: f,
    "grad": lambda f: jax.grad(cost(f), (0, 1, 2)),
    "jvp": lambda f: lambda *args: jax.jvp(f, args, args),
    "vjp": lambda f: lambda z, x, c: jax.vjp(f, z, x, c)[1]((z, 0.5)),
    "hvp": lambda f: lambda *args: jax.jvp(jax.grad(cost(f)), args, args),
    "vmap": lambda f: lambda z, x, c: jax.vmap(jax.grad(cost(f), 2), (None, None, 0))(z, x, z),
}


@pytest.fixture(autouse=True)
def doubles():
    jax.config.update("jax_enable_x64", True)


@pytest.mark.parametrize("transform", JAX_TRANSFORMS.values(), ids=JAX_TRANSFORMS)
def test_jax_gets_its_own_convention(transform):
    ours, args = (
        rg.interop.jax.wrap(partial(propagate, np)),
        (jnp.asarray(Z), X, jnp.cdouble(2 - 1j)),
    )
    expected = jax.jit(transform(partial(propagate, jnp)))(*args)
    jax.tree.map(same, jax.jit(transform(ours))(*args), expected)
    jax.tree.map(same, transform(ours)(*args), expected)


def test_a_complex_result_has_one_stated_shape():
    chosen = rg.interop.jax.wrap(lambda z, x: (z[x > 0], x), ((int(sum(X > 0)),), (6,)))
    same(jax.jit(chosen)(Z, X)[0], Z[X > 0])


def test_pytorch_agrees_with_differences():
    ours = rg.interop.torch.wrap(partial(propagate, np))
    args = [torch.tensor(each, requires_grad=True) for each in (Z, X, np.cdouble(2 - 1j))]
    same(ours(args[0].conj(), *args[1:])[0].detach(), propagate(np, Z.conj(), X, 2 - 1j)[0])
    assert torch.autograd.gradcheck(ours, args, check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(ours, args, fast_mode=True)


def turn(z, by):
    z *= by
    return z


@pytest.mark.parametrize("by", [1j, np.full(6, 1j, np.complex64)])
def test_single_precision_is_kept_and_inputs_are_unchanged(by):
    single = Z.astype(np.complex64)
    for wrap, given in (rg.interop.torch.wrap, torch.tensor), (rg.interop.jax.wrap, jnp.asarray):
        z = given(single)
        same(wrap(turn)(z, by), single * 1j)
        same(z, single)
