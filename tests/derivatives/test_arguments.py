"""What a derivative call does with its arguments, and what form its gradients take."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest
from checks import agree, wiggle

import retrograd as rg


@dataclass
class Spring:
    stretch: np.ndarray
    stiffness: float
    steps: int


def square_in_place(x):
    total = 0.0
    for i in range(len(x)):
        x[i] = x[i] * x[i]
        total += x[i] * x[i]
    return total


def weighted(x, weights, gain=2.0):
    total = 0.0
    for i in range(len(x)):
        total += gain * weights[i] * x[i] * x[i]
    return total


def relax(spring):
    for _ in range(spring.steps):
        spring.stretch[0] *= spring.stiffness
    spring.stiffness = 0.5 * spring.stiffness
    return spring.stretch[0]


EVERY_TRANSFORM = {
    "grad": lambda f, x: rg.grad(f)(x),
    "value_and_grad": lambda f, x: rg.value_and_grad(f)(x)[1],
    "vjp": lambda f, x: rg.vjp(f, x)[1](1.0)[0],
    "lanes": lambda f, x: rg.vjp(f, x)[1].batched(np.ones(11))[0][10],
    "batched jvp": lambda f, x: rg.jvp(f, (x,), (np.eye(len(x)),), batched=True)[1],
    "forward jacobian": lambda f, x: rg.jacobian(f, mode="forward")(x),
    "reverse jacobian": lambda f, x: rg.jacobian(f, mode="reverse")(x),
    "hvp": lambda f, x: rg.hvp(f, (x,), x / 3),
    "hessian": lambda f, x: (x / 3) @ rg.hessian(f)(x),
}


@pytest.mark.parametrize("name", EVERY_TRANSFORM)
def test_derivatives_are_by_entry_values_and_leave_what_one_call_leaves(name):
    entry = wiggle(11)
    x = entry.copy()
    gradient = EVERY_TRANSFORM[name](square_in_place, x)
    agree(gradient, 4 * entry**3)
    np.testing.assert_array_equal(x, entry * entry)


def test_a_gradient_is_new_memory():
    x, gradient_of = wiggle(4), rg.grad(weighted, (0, 1))
    first, second = gradient_of(x, x), gradient_of(x, x)
    _, pullback = rg.vjp(weighted, x, x)
    arrays = [x, *first, *second, *pullback(1.0), *pullback(1.0)]
    assert not any(np.shares_memory(a, b) for k, a in enumerate(arrays) for b in arrays[:k])
    agree(first, (4 * x * x, 2 * x * x))


def test_the_identity_hands_back_neither_its_seed_nor_its_tangent():
    def identity(x):
        return x

    x, given = wiggle(4), wiggle(4, 1.0)
    for found in (rg.vjp(identity, x)[1](given)[0], rg.jvp(identity, (x,), (given,))[1]):
        assert not np.shares_memory(found, given)
        agree(found, wiggle(4, 1.0))


@pytest.mark.parametrize(
    "view",
    [
        lambda m: m[0],
        lambda m: m[:, 1],
        lambda m: m[2, ::-1],
        lambda m: np.broadcast_to(m[0, 0], 5),
        lambda m: m[0, :0],
    ],
)
def test_a_gradient_has_the_shape_of_a_strided_argument(view):
    x = view(wiggle((5, 5)))
    np.testing.assert_allclose(rg.grad(weighted)(x, np.ones(5)), 4 * x, strict=True)


def test_each_gradient_has_its_arguments_dtype():
    x, weights, gain = wiggle(4).astype(np.float32), wiggle(4, 1.0), np.float32(3)
    _, pullback = rg.vjp(weighted, x, weights, gain)
    lanes = pullback.batched(np.ones(2))
    for gradient in (rg.grad(weighted, (0, 1, 2))(x, weights, gain), pullback(1.0)):
        assert [each.dtype for each in gradient] == [np.float32, np.float64, np.float32]
        agree(gradient, (6 * weights * x, 3 * x * x, weights @ (x * x)), 1e-6)
    assert [each.dtype for each in lanes] == [np.float32, np.float64, np.float32]


def test_a_float32_result_has_a_float32_tangent():
    def cube(x):
        return x * x * x

    two = np.float32(2)
    found = *rg.jvp(cube, (two,), (1.0,)), rg.hvp(cube, (two,), 1.0), rg.hessian(cube)(two)
    assert found == (8, 12, 12, 12)
    assert {type(each) for each in found} == {np.float32}


def test_a_tuple_argument_has_a_tuple_gradient():
    def f(parts):
        a, (x, power) = parts
        return a * x[1] ** power

    da, (dx, dpower) = rg.grad(f)((2.0, (np.array([1.0, 3.0]), 2)))
    assert (da, dx.tolist(), dpower) == (9.0, [0.0, 12.0], None)


def test_a_dataclass_argument_has_a_dataclass_gradient_and_is_written_back():
    spring = Spring(np.array([2.0, 5.0]), 3.0, 2)
    gradient = rg.grad(relax)(spring)
    assert isinstance(gradient, Spring)
    assert (gradient.stretch.tolist(), gradient.stiffness, gradient.steps) == ([9, 0], 12, None)
    assert (spring.stretch.tolist(), spring.stiffness) == ([18, 5], 1.5)


def test_structured_results_take_structured_seeds_and_give_structured_tangents():
    def f(a, b):
        return Spring(np.full(2, a * b), a + b, 7), (b * b, 3)

    (spring, pair), pullback = rg.vjp(f, 2.0, 5.0)
    assert (spring.stretch.tolist(), spring.stiffness, pair) == ([10, 10], 7, (25, 3))
    assert pullback((Spring(np.array([1.0, 2.0]), 10.0, None), (100.0, None))) == (25, 1016)
    _, (spring, pair) = rg.jvp(f, (2.0, 5.0), (None, 1.0))
    assert (spring.stretch.tolist(), spring.stiffness, pair) == ([2, 2], 1, (10, None))


def test_aux_results_are_returned_and_not_differentiated():
    def f(x):
        return x * x, (x * x * x, 4)

    assert rg.grad(f, has_aux=True)(3.0) == (6, (27, 4))
    assert rg.value_and_grad(f, has_aux=True)(3.0) == ((9, (27, 4)), 6)
    value, pullback, aux = rg.vjp(f, 3.0, has_aux=True)
    assert (value, pullback(2.0), aux) == (9, (12,), (27, 4))


def test_argnums_by_name_in_any_order_and_with_defaults():
    x, weights = wiggle(4), wiggle(4, 1.0)
    agree(rg.grad(weighted, "weights")(x, weights=weights), 2 * x * x)
    agree(rg.grad(weighted, ("gain", 0))(x, weights), (weights @ (x * x), 4 * weights * x))
    assert isinstance(rg.grad(weighted, (1,))(x, weights), tuple)
    assert rg.value_and_grad(weighted, ())(np.ones(2), np.ones(2)) == (4.0, ())


@pytest.mark.parametrize(
    ("argnums", "error", "message"),
    [
        ("mass", ValueError, "x, weights, gain"),
        (3, ValueError, "x, weights, gain"),
        ((0, "x"), ValueError, "twice"),
        (1, TypeError, "'weights'"),
    ],
)
def test_bad_argnums(argnums, error, message):
    with pytest.raises(error, match=message):
        rg.grad(weighted, argnums)(np.ones(3), np.arange(3))


def test_a_gradient_needs_a_scalar_result():
    with pytest.raises(TypeError, match="vjp or jacobian"):
        rg.grad(lambda x: x)(np.ones(3))


def add_into(target, source, gain):
    for i in range(len(target)):
        target[i] += gain * source[i]
    return target[-1]


@pytest.mark.parametrize("argnums", [0, 1])
def test_the_gradient_by_an_overlapped_and_written_array_is_refused(argnums):
    memory = np.ones(6)
    with pytest.raises(ValueError, match="ambiguous") as caught:
        rg.grad(add_into, argnums)(memory[1:], memory[:-1], 2.0)
    assert "'target'" in str(caught.value) and "'source'" in str(caught.value)
    assert (memory == 1).all()


def test_other_gradients_flow_through_overlapping_arrays():
    memory = np.ones(4)
    assert rg.grad(add_into, 2)(memory[1:], memory[:-1], 2.0) == 1 + 2 * 2 + 3 * 2**2


def test_interleaved_arrays_do_not_overlap():
    memory = np.ones(6)
    agree(rg.grad(add_into, 1)(memory[::2], memory[1::2], 2.0), [0, 0, 2])


def test_the_gradient_by_a_dataclass_that_is_passed_twice_and_assigned_is_refused():
    def f(first, second, gain):
        first.stiffness *= gain
        return first.stiffness * second.stiffness

    spring = Spring(np.ones(1), 2.0, 0)
    for argnums in (0, 1):
        with pytest.raises(ValueError, match="ambiguous") as caught:
            rg.grad(f, argnums)(spring, spring, 3.0)
        assert "'first'" in str(caught.value) and "'second'" in str(caught.value)
    assert rg.grad(f, 2)(spring, spring, 3.0) == 24


def test_a_pullback_owns_what_it_needs():
    def f(x, scale):
        for i in range(len(x)):
            x[i] = math.exp(x[i] * scale[i])
        return x

    x, scale, seed = wiggle(5), wiggle(5, 1.0), wiggle(5, 2.0)
    want = seed * np.exp(x * scale) * np.array([scale, x])
    value, pullback = rg.vjp(f, x, scale)
    value[:] = x[:] = scale[:] = math.nan
    with ThreadPoolExecutor(3) as pool:
        for gradient in pool.map(pullback, [seed] * 6):
            agree(gradient, want)
    agree(pullback.batched(np.array([seed, seed])), want.repeat(2, axis=0))
    assert np.isnan(x).all()


@pytest.mark.parametrize(
    ("wrong", "error", "message"),
    [
        (np.ones(4), ValueError, r"shape \(3,\)"),
        (1.0, ValueError, r"shape \(3,\)"),
        (np.ones(3, np.float32), TypeError, "dtype float64"),
        (np.ones(3, int), TypeError, "dtype float64"),
    ],
)
def test_a_wrong_seed_or_tangent_is_told_what_is_expected(wrong, error, message):
    x = np.ones(3)
    with pytest.raises(error, match=message):
        rg.vjp(lambda x: x, x)[1](wrong)
    with pytest.raises(error, match=message):
        rg.jvp(square_in_place, (x,), (wrong,))
    with pytest.raises(error, match=message):
        rg.hvp(square_in_place, (x,), wrong)


def test_batched_seeds_need_their_lane_axis():
    _, pullback = rg.vjp(square_in_place, np.ones(3))
    with pytest.raises(ValueError, match="lane axis"):
        pullback.batched(1.0)


def never_returns(x):
    x[0] = 5.0
    raise KeyError("its own")


@pytest.mark.parametrize("transform", [rg.grad, rg.jacobian, lambda f: lambda x: rg.vjp(f, x)])
def test_a_function_that_always_raises_gives_its_own_error(transform):
    with pytest.raises(KeyError, match="its own"):
        transform(never_returns)(np.ones(2))
