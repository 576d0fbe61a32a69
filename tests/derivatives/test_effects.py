"""What the outside world sees happens once, in order, however often the code runs."""

import math
from dataclasses import dataclass

import numpy as np
import pytest

import retrograd as rg


@dataclass
class State:
    t: float
    u: np.ndarray


def report(step, u):
    print("step", step, u[0], sep=": ")


def marching(u, steps):
    for step in range(steps):
        for i in range(len(u)):
            u[i] = math.sin(u[i]) + 0.1 * u[i - 1]
        if step % 7 == 0:
            report(step, u)
    print("done")
    return u * u


def loss(u, steps):
    return marching(u, steps).sum()


def inner_jacobian(u, steps):
    return rg.jacobian(marching)(u, steps)


def inner_pullback(u, steps):
    value, pullback = rg.vjp(marching, u, steps)
    return pullback(value)[0] + pullback.batched(np.eye(len(u)))[0][0]


def used_pullback(u, steps):
    _, pullback = rg.vjp(marching, u, steps)
    return pullback(u), pullback.batched(np.eye(len(u))[:3])


WAYS = {
    "jit": rg.jit(marching),
    "grad": rg.grad(loss),
    "checkpoints": rg.grad(loss, memory="8KB"),
    "forward": rg.jacobian(marching, mode="forward"),
    "auto": rg.jacobian(marching),
    "hessian": rg.hessian(loss),
    "pullback": used_pullback,
    "inner jacobian": rg.jit(inner_jacobian),
    "inner pullback": rg.jit(inner_pullback),
    "inner checkpoints": rg.jit(lambda u, steps: rg.grad(loss)(u, steps), memory="8KB"),
    "simulator": rg.grad(loss, device="cuda-sim", strict_float=True),
}


def numbers(text):
    """Compiled sines may differ from libm's in the last place."""
    return [[round(float(x), 9) for x in line.split(": ")[1:]] for line in text.splitlines()]


@pytest.mark.heavy(keep=6)
@pytest.mark.parametrize("way", WAYS)
def test_each_line_is_printed_once(way, capsys):
    marching(np.linspace(0.0, 1.0, 20), 100)
    plain = numbers(capsys.readouterr().out)
    for _ in range(3):
        WAYS[way](np.linspace(0.0, 1.0, 20), 100)
        assert numbers(capsys.readouterr().out) == plain


def test_values_print_as_python_prints_them(capsys):
    def show(x, items, state):
        print(x, x[0], float(x[1]), len(x) > 2, items, (1, None, "a"), {"k": x.T[::2]}, end="!")
        print(state, np.float32(0.1), np.int8(-3), x[:0])

    args = np.array([0.1, 2.0, 3.0]), [1, 2], State(0.5, np.eye(2))
    show(*args)
    plain = capsys.readouterr().out
    rg.jit(show)(*args)
    assert capsys.readouterr().out == plain


def test_a_parallel_loop_that_prints_keeps_its_order(capsys):
    def count(u):
        for i in rg.prange(len(u)):
            report(i, u)

    with pytest.warns(rg.SerialLoopWarning, match="must come in order"):
        rg.jit(count)(np.zeros(3000))
    assert [row[0] for row in numbers(capsys.readouterr().out)] == list(range(3000))


def test_explain_prints_nothing(capsys):
    rg.explain(loss, np.ones(3), 2, argnums=0)
    assert not capsys.readouterr().out


@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_a_rule_does_not_repeat_its_function(mode, capsys):
    @rg.custom_vjp
    def square(x):
        print("squaring")
        return x * x

    square.defvjp(lambda x: (square(x), x), lambda x, seed: (2 * x * seed,))
    x = np.arange(10.0)
    np.testing.assert_array_equal(rg.jacobian(square, mode=mode)(x), np.diag(2 * x))
    assert capsys.readouterr().out == "squaring\n"


def test_a_rule_that_prints_is_refused():
    square = rg.custom_jvp(lambda x: x * x)
    square.defjvps(lambda tangent, result, x: print(x) or 2 * x * tangent)
    with pytest.raises(rg.CompileError, match="a custom rule cannot print"):
        rg.grad(square)(1.0)


def test_an_error_in_an_action_stops_the_call():
    def noisy(u):
        print(u, file=0)
        u[0] = 1.0

    with pytest.raises(AttributeError, match="write"):
        rg.jit(noisy)(u := np.zeros(1))
    assert u[0] == 0
