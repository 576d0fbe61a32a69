"""Rules here are often wrong on purpose, to show that they are what a derivative uses."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
from checks import agree, wiggle

import retrograd as rg


@rg.custom_jvp
def softplus(x):
    return math.log(1 + math.exp(x))


@softplus.defjvp
def softplus_jvp(primals, tangents):
    (x,), (t,) = primals, tangents
    return softplus(x), t * (1 - 1 / (1 + math.exp(x)))


@rg.custom_jvp
def staircase(x):
    return float(math.floor(x))


staircase.defjvps(lambda t, out, x: t * x * out)


@rg.custom_vjp
def rounded(x, scale=2.0):
    return scale * round(x)


rounded.defvjp(
    lambda x, scale: (rounded(x, scale), (x, scale)),
    lambda kept, g: (g * kept[1] * kept[0] ** 2, None),
)


def squares(x):
    out = np.empty(len(x) - 1)
    for i in range(len(out)):
        out[i] = x[i] * x[i + 1] ** 2
    return out


def squares_jvp(primals, tangents):
    (x,), (t,) = primals, tangents
    dout = np.empty(len(x) - 1)
    for i in range(len(dout)):
        dout[i] = t[i] * x[i + 1] ** 2 + 2 * x[i] * x[i + 1] * t[i + 1]
    return pushed(x), dout


def squares_vjp(x, g):
    dx = np.zeros(len(x))
    for i in range(len(g)):
        dx[i] += g[i] * x[i + 1] ** 2
        dx[i + 1] += 2 * g[i] * x[i] * x[i + 1]
    return (dx,)


pushed, pulled = rg.custom_jvp(squares), rg.custom_vjp(squares)
pushed.defjvp(squares_jvp)
pulled.defvjp(lambda x: (pulled(x), x), squares_vjp)


def forward(f):
    return lambda x: rg.jvp(f, (x,), (1.0,))[1]


MODES = pytest.mark.parametrize("mode", [rg.grad, forward], ids=["reverse", "forward"])
OUTER = pytest.mark.parametrize("outer", [rg.grad, forward], ids=["reverse", "forward"])


@MODES
def test_both_kinds_of_rule_serve_both_modes(mode):
    assert mode(softplus)(1000.0) == 1.0
    assert mode(lambda x: 3 * staircase(x))(2.5) == 3 * 2.5 * 2
    assert mode(lambda x: rounded(x) + rounded(x, scale=3.0))(1.5) == 5 * 1.5**2


@MODES
@OUTER
def test_second_derivatives_use_the_rules_again(outer, mode):
    agree(outer(mode(softplus))(0.0), 0.25)
    agree(outer(mode(staircase))(2.5), 2 + 2.5 * 2.5 * 2)
    agree(outer(mode(lambda x: rounded(x) ** 2))(1.25), 2 * (2 * 1.25**2) ** 2 + 4 * 4 * 1.25)


def test_third_derivative():
    sigmoid = 1 / (1 + math.exp(-0.3))
    want = sigmoid * (1 - sigmoid) * (1 - 2 * sigmoid)
    agree(rg.grad(rg.grad(rg.grad(softplus)))(0.3), want)


def stepping(f):
    def run(x):
        for _ in range(3):
            y = f(x)
            for i in range(len(y)):
                y[i] += x[0]
                x[i] = math.sin(y[i])
        return x

    return run


def summed(f):
    return lambda x: sum(v * v for v in f(x))


@pytest.mark.heavy
@pytest.mark.parametrize("f", [pushed, pulled], ids=["jvp", "vjp"])
def test_array_rules_where_arguments_and_results_are_overwritten(f):
    ours, plain = stepping(f), stepping(squares)
    for mode in ("forward", "reverse"):
        agree(rg.jacobian(ours, mode=mode)(wiggle(5)), rg.jacobian(plain)(wiggle(5)))
    want = rg.hessian(summed(plain))(wiggle(5))
    agree(rg.hessian(summed(ours))(wiggle(5)), want)
    agree(rg.jacobian(rg.grad(summed(ours)), mode="reverse")(wiggle(5)), want)


@MODES
def test_rules_in_a_parallel_loop(mode):
    data = wiggle(50)

    def total(a):
        s = 0.0
        for i in rg.prange(len(data)):
            s += softplus(a * data[i])
        return s

    agree(mode(total)(0.7), np.sum(data / (1 + np.exp(-0.7 * data))))


@dataclass
class Point:
    x: float
    n: int


@MODES
def test_structured_arguments_and_results(mode):
    @rg.custom_vjp
    def f(point, pair):
        return point.x * pair[0], point.n

    f.defvjp(lambda p, pair: (f(p, pair), None), lambda _, g: (Point(7 * g[0], None), (g[0], None)))
    assert mode(lambda x: f(Point(x, 2), (x, x))[0])(3.0) == 8.0


@partial(rg.custom_vjp, nondiff_argnums=(0,))
def fixed_point(step, a, x):
    following = step(a, x)
    while abs(following - x) > 1e-13:
        x, following = following, step(a, following)
    return following


def fixed_point_forward(step, a, x):
    root = fixed_point(step, a, x)
    return root, (a, root)


def fixed_point_backward(step, kept, g):
    def adjoint_step(packed, u):
        a, root, g = packed
        return g + rg.vjp(lambda x: step(a, x), root)[1](u)[0]

    u = fixed_point(adjoint_step, (*kept, g), g)
    return rg.vjp(lambda a: step(a, kept[1]), kept[0])[1](u)[0], None


fixed_point.defvjp(fixed_point_forward, fixed_point_backward)


def heron(a):
    return fixed_point(lambda a, x: 0.5 * (x + a / x), a, 1.0)


@pytest.mark.heavy
def test_an_implicit_rule_that_calls_its_function_with_a_new_closure():
    agree(rg.grad(heron)(2.0), 0.5 * 2**-0.5)
    agree(rg.grad(rg.grad(heron))(2.0), -0.25 * 2**-1.5)


def test_a_forward_rule_may_apply_its_function_to_the_tangent():
    @rg.custom_jvp
    def divide(a, b):
        return b / a

    @divide.defjvp
    def _(primals, tangents):
        out = divide(*primals)
        return out, divide(primals[0], tangents[1] - tangents[0] * out)

    agree(rg.grad(divide, (0, 1))(2.0, 3.0), (-0.75, 0.5))
    agree(rg.grad(rg.grad(divide))(2.0, 3.0), 0.75)


def test_a_recursive_function_with_a_rule():
    @rg.custom_jvp
    def power(x, n):
        return 1.0 if n == 0 else x * power(x, n - 1)

    power.defjvps(lambda t, out, x, n: t * n * power(x, max(n - 1, 0)), None)
    assert rg.value_and_grad(rg.grad(power))(3.0, 3) == (27.0, 18.0)


@dataclass
class Well:
    depth: float

    @rg.custom_jvp
    def energy(self, x):
        return self.depth * x

    energy.defjvps(None, lambda t, out, self, x: 7 * self.depth * t)
    force = rg.grad(energy, "x")


def test_rules_and_gradients_as_methods():
    assert (Well(2.0).energy(3.0), Well(2.0).force(3.0)) == (6.0, 14.0)
    assert rg.grad(lambda well: well.force(3.0) + well.energy(1.0))(Well(2.0)) == Well(7.0)


@pytest.mark.heavy
def test_a_rule_may_be_made_of_transforms():
    pull, push = rg.custom_vjp(squares), rg.custom_jvp(squares)
    pull.defvjp(lambda x: rg.vjp(squares, x), lambda pullback, g: pullback(g))
    push.defjvp(lambda primals, tangents: rg.jvp(squares, primals, tangents))
    for f in (pull, push):
        agree(rg.hessian(summed(f))(wiggle(5)), rg.hessian(summed(squares))(wiggle(5)))


def test_a_nonlinear_rule_serves_only_its_own_mode():
    clip = rg.custom_vjp(lambda x: x)
    clip.defvjp(lambda x: (x, None), lambda _, g: (min(g, 1.0),))
    assert rg.grad(lambda x: 5 * clip(x))(1.0) == 1.0
    with pytest.raises(rg.CompileError, match="only if it is linear"):
        forward(clip)(1.0)


def test_a_result_is_new_memory():
    same = rg.custom_jvp(lambda x: x)
    same.defjvps(lambda t, out, x: t)

    def f(x):
        y = same(x)
        y[0] = 0.0
        return x[0] * y[1]

    assert f(np.array([2.0, 3.0])) == 6.0
    agree(rg.grad(f)(np.array([2.0, 3.0])), [3.0, 2.0])
    agree(rg.jvp(f, (np.array([2.0, 3.0]),), (np.ones(2),)), (6.0, 5.0))


def test_a_rule_may_read_outside_arrays_and_be_replaced():
    table = np.array([3.0])
    f = rg.custom_jvp(lambda x: x)
    f.defjvps(lambda t, out, x: table[0] * t)
    slope = rg.grad(f)
    assert slope(1.0) == 3.0
    table[0] = 4.0
    assert slope(1.0) == 4.0
    f.defjvps(None)
    assert slope(1.0) == 0.0


@MODES
def test_a_missing_rule_matters_only_to_a_derivative(mode):
    bare = rg.custom_jvp(squares)

    def unaffected(a):
        y = bare(np.full(3, 2.0))
        y[0] *= a
        return y[0]

    assert mode(unaffected)(2.0) == 8.0
    with pytest.raises(rg.CompileError, match=r"(?s)`squares` has no derivative rule.*np.full"):
        mode(lambda a: bare(np.full(3, a))[0])(2.0)


@MODES
def test_an_active_value_that_the_rule_cannot_see_is_refused(mode):
    scratch = np.zeros(1)
    f = rg.custom_jvp(lambda x: x * scratch[0])
    f.defjvps(lambda t, out, x: t * scratch[0])

    def through_memory(a):
        scratch[0] = a
        return f(a)

    for hidden in (through_memory, lambda a: fixed_point(lambda _, x: 0.5 * x + a, 0.0, 1.0)):
        with pytest.raises(rg.CompileError, match="the rule cannot see"):
            mode(hidden)(2.0)


def test_writing_to_an_argument_is_refused():
    @rg.custom_jvp
    def bump(x):
        x[0] += 1.0
        return x[0]

    @rg.custom_jvp
    def move(point):
        point.x = 1.0
        return point.x

    with pytest.raises(rg.CompileError, match=r"(?s)writes to an argument.*x\[0\] \+= 1.0"):
        rg.jit(bump)(np.ones(2))
    with pytest.raises(rg.CompileError, match="assigns to `x`"):
        rg.jit(move)(Point(0.0, 1))


@pytest.mark.parametrize(
    ("backward", "error", "message"),
    [
        (lambda x, g: x, rg.CompileError, "must return a tuple, not a 1-d float64 array"),
        (lambda x, g: (x, x), rg.CompileError, "each of its 1 differentiable arguments, not 2"),
        (lambda x, g: (1.0,), rg.CompileError, "must be a 1-d float64 array, not a float"),
        (lambda x, g: (g,), ValueError, r"argument 0 must have the shape \(5,\), not \(4,\)"),
    ],
)
def test_a_rule_with_the_wrong_results(backward, error, message):
    f = rg.custom_vjp(squares)
    f.defvjp(lambda x: (squares(x), x), backward)
    agree(rg.jit(f)(wiggle(5)), squares(wiggle(5)))
    with pytest.raises(error, match=message):
        rg.grad(summed(f))(wiggle(5))


@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_a_tangent_of_the_wrong_shape(mode):
    f = rg.custom_jvp(squares)
    f.defjvp(lambda primals, tangents: (primals[0], tangents[0]))
    with pytest.raises(ValueError, match=r"the shape \(4,\), not \(5,\)"):
        rg.jacobian(f, mode=mode)(wiggle(5))
    f.defjvp(lambda primals, tangents: (squares(*primals), tangents[0]))
    with pytest.raises(ValueError, match=r"must have the shape \(4,\), not \(5,\)"):
        rg.jacobian(f, mode=mode)(wiggle(5))


@MODES
def test_stop_gradient(mode):
    def f(a):
        held, (array, point) = rg.stop_gradient(a), rg.stop_gradient((np.full(2, a), Point(a, 2)))
        array[1] *= a
        return a * held + a * array[0] + array[1] + a * point.x * point.n

    assert f(3.0) == rg.jit(f)(3.0) == 45.0
    assert mode(f)(3.0) == 15.0
    assert mode(mode(f))(3.0) == 0.0
