import copy
import inspect
import pickle
from functools import partial

import numpy as np
import pytest
import torch
from operands import Spring, diffuse, diffuse_with, gather, positives, spring_energy
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

import retrograd as rg
from retrograd.dispatch.dispatcher import Dispatcher

wrap = rg.interop.torch.wrap
ours, theirs = wrap(diffuse), partial(diffuse_with, torch)
NU = torch.tensor(0.2, dtype=torch.float64, requires_grad=True)


def random(*shape, dtype=torch.float64):
    generator = torch.Generator().manual_seed(sum(shape))
    return torch.randn(*shape, dtype=dtype, generator=generator, requires_grad=True)


def test_gradcheck_and_gradgradcheck():
    args = random(6), NU
    assert_close(ours(*args), theirs(*args))
    assert torch.autograd.gradcheck(ours, args, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(ours, args, check_fwd_over_rev=True)


def test_an_input_is_copied_only_if_it_is_written(monkeypatch):
    def add_into(total, term):
        total += term
        return total

    seen, prepare = [], Dispatcher.prepare
    monkeypatch.setattr(Dispatcher, "prepare", lambda *a: seen.append(a[1]) or prepare(*a))
    total, term = torch.ones(5), torch.arange(10.0)[::2]
    result = wrap(add_into)(total, term)
    assert result.tolist() == [1, 3, 5, 7, 9] and total.tolist() == [1] * 5
    assert [each.ctypes.data for each in seen[0]] == [result.data_ptr(), term.data_ptr()]


def test_one_tensor_twice_is_two_values_and_results_are_new_memory():
    def shuffle(a, b):
        a[0] = 5 * b[1]
        return a, b, b[::-1]

    x = random(3)
    found = wrap(shuffle)(x, x)
    assert_close(found, (torch.cat([5 * x[1:2], x[1:]]), x, x.flip(0)))
    assert len({each.data_ptr() for each in (x, *found)}) == 4
    assert torch.autograd.grad(sum(map(torch.sum, found)), x)[0].tolist() == [2, 8, 3]


def test_structures_integers_and_float32():
    x = random(5, dtype=torch.float32)
    found = wrap(gather)(x, where=np.array([3, 3, 0]))
    assert_close(found, {"picked": x[[3, 3, 0]] ** 2, "total": (x**3).sum(), "best": x.argmax()})
    assert_close(torch.autograd.grad(found["total"], x)[0], 3 * x**2)
    energy = wrap(spring_energy)(Spring(NU), lengths := random(4))
    assert_close(torch.autograd.grad(energy, NU)[0], 0.5 * ((lengths - 1) ** 2).sum())


@pytest.mark.parametrize(
    "transform",
    [
        lambda f: partial(torch.func.vmap(f, (1, None)), random(6, 3), NU),
        lambda f: partial(
            torch.func.vmap(torch.func.vmap(f, (0, None))), random(2, 3, 6), random(2)
        ),
        lambda f: partial(torch.func.jacrev(f, (0, 1)), random(6), NU),
        lambda f: partial(torch.func.jacfwd(f, (0, 1)), random(6), NU),
        lambda f: partial(torch.func.hessian(f, (0, 1)), random(6), NU),
        lambda f: partial(
            torch.autograd.grad, torch.vmap(f, (0, None))(random(3, 6), NU).sum(), NU
        ),
    ],
)
def test_function_transforms(transform):
    assert_close(transform(ours)(), transform(theirs)())


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_compile_makes_one_graph_for_any_size(backend):
    def loss(f, u, nu, steps):
        return f(torch.sin(u), nu, steps=steps).square().sum()

    compiled = torch.compile(partial(loss, ours), fullgraph=True, backend=backend)
    for size, steps in [(6, 3), (9, 2)][: 1 if backend == "inductor" else 2]:
        args = random(size), NU
        found, expected = compiled(*args, steps), loss(theirs, *args, steps)
        assert_close(found, expected)
        assert_close(torch.autograd.grad(found, args), torch.autograd.grad(expected, args))


def test_a_trace_on_real_tensors_holds_no_stale_result():
    traced = make_fx(lambda u: ours(u, 0.2))(torch.zeros(6, dtype=torch.float64))
    assert_close(traced(u := random(6).detach()), theirs(u, 0.2))


def test_compile_over_vmap():
    compiled = torch.compile(
        torch.vmap(lambda u: ours(u, 0.2)), fullgraph=True, backend="aot_eager"
    )
    assert_close(compiled(u := random(3, 6)), torch.vmap(lambda u: theirs(u, 0.2))(u))


@pytest.mark.parametrize("through", [lambda f: f, partial(torch.compile, backend="aot_eager")])
def test_a_shape_that_depends_on_contents(through):
    x, squares = torch.tensor([1.0, -2.0, 3.0], requires_grad=True), wrap(positives)
    total = through(lambda x: squares(x).sum())(x)
    assert total == 10 and torch.autograd.grad(total, x)[0].tolist() == [2, 0, 6]


def test_dataclasses_under_compile():
    energy = wrap(spring_energy)
    compiled = torch.compile(lambda k, x: energy(Spring(k), x), backend="aot_eager")
    assert_close(compiled(NU, x := random(4)), 0.5 * NU * ((x - 1) ** 2).sum())


def test_a_budget_is_inherited():
    with pytest.raises(MemoryError):
        wrap(rg.jit(diffuse, memory=64))(random(600), 0.2, 50).sum().backward()


def test_it_keeps_its_identity_and_travels():
    assert (ours.__name__, ours.__doc__) == ("diffuse", diffuse.__doc__)
    assert inspect.signature(ours) == inspect.signature(diffuse)
    for twin in copy.deepcopy(ours), pickle.loads(pickle.dumps(ours)):
        assert_close(twin(u := random(6), NU), theirs(u, NU))


def test_refusals():
    calls = np.zeros(1)

    def counting(x):
        calls[0] += 1
        return x

    def in_place(x):
        x[0] = 1

    with pytest.raises(ValueError, match="cannot write to a global"):
        wrap(counting)(random(2))
    with pytest.raises(TypeError, match="must return its results"):
        wrap(in_place)(random(2))
    for tensor in random(6).half(), torch.empty(6, device="meta"):
        with pytest.raises(TypeError, match="pass a dense CPU or CUDA tensor"):
            ours(tensor, 0.2)


@pytest.mark.parametrize("stage", [lambda f: f, lambda f: torch.compile(f, backend="aot_eager")])
def test_outside_values_cannot_change_between_the_passes(stage):
    scale, table = 2.0, np.ones(1)
    layer = wrap(lambda x: scale * table[0] * np.sum(x * x))
    run, x = stage(lambda x: layer(x) + 1), torch.ones(2, dtype=torch.float64, requires_grad=True)
    losses = [run(x)]
    scale = 3.0
    losses.append(run(x))
    table[0] = 5.0
    latest = run(x)
    for loss in losses:
        with pytest.raises(RuntimeError, match="changed since its forward pass"):
            loss.backward()
    assert torch.autograd.grad(latest, x)[0].tolist() == [30, 30]


def test_an_ndarray_argument_may_change_between_the_passes():
    x, weights = torch.ones(2, dtype=torch.float64, requires_grad=True), np.ones(2)
    loss = wrap(lambda x, weights: np.sum(x * weights))(x, weights)
    weights[:] = 7
    assert torch.autograd.grad(loss, x)[0].tolist() == [1, 1]
