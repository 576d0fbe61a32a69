"""Transforms of transforms, and transforms that compiled code calls."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
from checks import agree, flatten, wiggle

import retrograd as rg


@dataclass
class Spring:
    stiffness: float
    rest: np.ndarray
    calls: int = 0


def energy(x, spring, weights=(1.0, 2.0)):
    total = 0.0
    for i in range(len(x)):
        x[i] = math.sin(x[i]) * x[i - 1] + weights[1]
        total += weights[0] * spring.stiffness * (x[i] - spring.rest[i]) ** 2
    spring.calls += 1
    return total


def field(x, spring):
    return energy(x, spring) * spring.stiffness, x, len(x)


def arguments():
    return wiggle(5), Spring(0.7, wiggle(5, 1.0))


def chain(x):
    y = x.copy()
    for i in range(len(y)):
        y[i] = math.sin(y[i]) * y[i - 1]
    return y


def use_grad(x, spring):
    return rg.grad(energy, ("weights", 0, "spring"))(x, weights=(0.5, 1.5), spring=spring)


def use_aux(x, spring):
    def with_aux(x, spring):
        return energy(x, spring), (spring, x[0])

    (value, (same, _)), _ = rg.value_and_grad(with_aux, has_aux=True)(x, spring)
    same.calls += 10
    return value, rg.grad(with_aux, -1, True)(x, spring)


def use_closure(x, spring):
    return rg.grad(lambda k: k * energy(x, spring))(2.0), rg.jit(partial(energy, x))(spring)


def use_jvp(x, spring):
    direction = np.ones(5)
    single = rg.jvp(field, (x, spring), (direction, Spring(1.0, None, None)))
    return single[0][0], single[1], direction, rg.jvp(field, (x, spring), (x, None))[1]


def use_batched_jvp(x, spring):
    lanes = np.ones((3, 5))
    lanes[1, 2] = 4.0
    return rg.jvp(field, (x, spring), (lanes, None), batched=True)


def use_vjp(x, spring):
    value, pullback = rg.vjp(field, x, spring)
    x[0], spring.rest[1], spring.stiffness = 9.0, 9.0, 9.0
    first = pullback((1.0, np.ones(5), None))
    return value, first, pullback((2.0, None, None)), pullback.batched((x, np.ones((5, 5)), None))


def use_jacobians(x, spring):
    forward = rg.jacobian(field, (0, 1), mode="forward")(x, spring)
    return forward, rg.jacobian(field, (0, 1), "reverse")(x, spring), rg.jacobian(energy)(x, spring)


def use_second_order(x, spring):
    return rg.hessian(energy, (0, 1))(x, spring), rg.hvp(energy, (x, spring), spring.rest)


def outline(value):
    """Its structure, with the type and shape of each leaf."""
    if isinstance(value, tuple | Spring):
        return type(value), *map(outline, value if type(value) is tuple else vars(value).values())
    return type(value), np.shape(value)


@pytest.mark.heavy(keep=2)
@pytest.mark.parametrize(
    "use",
    [
        *(use_grad, use_aux, use_closure, use_jvp, use_batched_jvp),
        *(use_vjp, use_jacobians, use_second_order),
    ],
)
def test_a_transform_means_the_same_inside_compiled_code(use):
    inside, outside = arguments(), arguments()
    got, want = rg.jit(use)(*inside), use(*outside)
    assert outline(got) == outline(want)
    np.testing.assert_allclose(flatten((got, inside)), flatten((want, outside)), atol=1e-11)


def test_repeated_gradients():
    f = math.sin
    for want in (math.cos(0.3), -math.sin(0.3), -math.cos(0.3), math.sin(0.3)):
        f = rg.grad(f)
        agree(f(0.3), want)


@pytest.mark.heavy(keep=1)
@pytest.mark.parametrize("outer", ["forward", "reverse"])
@pytest.mark.parametrize("inner", ["forward", "reverse"])
def test_a_jacobian_of_a_jacobian(outer, inner):
    x, step = wiggle(5), 1e-6 * np.eye(5)
    first = rg.jacobian(chain)
    want = np.stack([(first(x + h) - first(x - h)) / 2e-6 for h in step], axis=-1)
    got = rg.jacobian(rg.jacobian(chain, mode=inner), mode=outer)(x)
    assert got.shape == (5, 5, 5)
    agree(got, want, 1e-8)


def test_a_jacobian_of_a_gradient_leaves_the_arguments_as_one_call_does():
    ours, plain = arguments(), arguments()
    agree(rg.jacobian(rg.grad(energy, "x"))(*ours), rg.hessian(energy)(*arguments()))
    energy(*plain)
    agree(ours, plain)


def forward(f):
    return lambda x: rg.jvp(f, (x,), (1.0,))[1]


@pytest.mark.parametrize("outer", [rg.grad, forward])
@pytest.mark.parametrize("inner", [rg.grad, forward])
def test_perturbations_are_not_confused(outer, inner):
    assert outer(lambda x: x * inner(lambda y: x + y)(1.0))(1.0) == 1.0
    assert outer(lambda x: x * inner(lambda y: x * y)(x))(3.0) == 6.0


def test_an_array_that_is_both_captured_and_varied_counts_once():
    def f(x):
        return rg.grad(lambda y: y[0] * y[0] * x[1] + y[1] * x[0])(x)

    agree(rg.jit(f)(np.array([2.0, 3.0])), [12.0, 2.0])
    agree(rg.jacobian(f)(np.array([2.0, 3.0])), [[6.0, 4.0], [1.0, 0.0]])


CENTRES = wiggle((3, 2))


def potential(p, depth):
    total = 0.0
    for centre in CENTRES:
        total -= depth * math.exp(-((p[0] - centre[0]) ** 2) - (p[1] - centre[1]) ** 2)
    return total


def force_by_hand(p, depth):
    out = np.zeros(2)
    for centre in CENTRES:
        well = depth * math.exp(-((p[0] - centre[0]) ** 2) - (p[1] - centre[1]) ** 2)
        for k in range(2):
            out[k] += 2 * (p[k] - centre[k]) * well
    return out


def descend(slope, points, depth):
    for _ in range(6):
        for i in rg.prange(len(points)):
            g = slope(points[i], depth)
            points[i, 0] -= 0.1 * g[0]
            points[i, 1] -= 0.1 * g[1]
    return sum(p[0] * p[1] for p in points)


def test_a_force_in_a_differentiated_parallel_time_loop():
    got, want = (
        rg.value_and_grad(descend, (1, 2))(slope, wiggle((40, 2), 2.0), 1.3)
        for slope in (rg.grad(potential), force_by_hand)
    )
    agree(got, want)


@pytest.mark.parametrize("mode", [rg.grad, forward])
def test_an_optimiser_inside_a_differentiated_function(mode):
    def minimiser(a):
        def cost(x):
            return math.exp(x) - a * x

        x, slope = 0.0, rg.grad(cost)
        while abs(slope(x)) > 1e-14:
            x -= slope(x) / rg.grad(slope)(x)
        return x

    agree(mode(minimiser)(2.0), 0.5)


def test_nonlocal_variables_and_arrays_that_may_be_unassigned():
    def f(x, flag):
        count = 0
        if flag:
            table = np.ones(3)

        def counted(y):
            nonlocal count
            count += 1
            return y * y * (table[1] + x if flag else 1.0)

        return rg.vjp(counted, x)[1](1.0)[0] + count

    assert rg.value_and_grad(f)(3.0, True) == (25.0, 14.0)
    assert rg.value_and_grad(f)(3.0, False) == (7.0, 2.0)


def test_ambiguous_aliasing_is_an_error():
    def bump(a, b):
        a.stiffness *= 2
        return a.stiffness * b.stiffness

    with pytest.raises(ValueError, match="ambiguous"):
        rg.jit(lambda x: rg.grad(energy)(x, Spring(1.0, x)))(wiggle(5))
    with pytest.raises(ValueError, match="ambiguous"):
        rg.jit(lambda spring: rg.grad(bump)(spring, spring))(arguments()[1])


def own_slope(x, n):
    return x if n == 0 else rg.grad(own_slope)(x, n - 1)


@pytest.mark.parametrize(
    ("f", "error", "message"),
    [
        (lambda x: rg.grad(chain)(x), rg.CompileError, "needs a scalar float result"),
        (lambda x: rg.grad(chain, "y")(x), rg.CompileError, "argnums has 'y'"),
        (lambda x: rg.grad(chain, len(x))(x), rg.CompileError, "argnums must be constant"),
        (lambda x: rg.grad(math.sin)(1), rg.CompileError, "by 'x', which is an int"),
        (lambda x: rg.grad(chain, typo=1)(x), rg.CompileError, "typo"),
        (lambda x: own_slope(x[0], 2), rg.CompileError, "its own derivative"),
        (lambda x: rg.custom_jvp(chain)(x), rg.CompileError, "cannot be applied"),
        (lambda x: rg.jvp(chain, (x,), (x[1:],)), ValueError, r"shape \(5,\), not \(4,\)"),
        (lambda x: rg.vjp(chain, x)[1](1.0), rg.CompileError, "seed must be a 1-d float64 array"),
    ],
)
def test_misuse_is_explained(f, error, message):
    with pytest.raises(error, match=f"(?s){message}.*test_nesting.py"):
        rg.jit(f)(wiggle(5))
