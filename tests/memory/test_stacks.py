"""The sizer's answers are exact, and decide where each tape lies."""

import math

import numpy as np
import pytest

import retrograd as rg
from retrograd.analysis import stack_depth
from retrograd.autodiff.nested import Step
from retrograd.autodiff.reverse.tapes import layout
from retrograd.compiler import pipeline
from retrograd.compiler.options import Options
from retrograd.dispatch.dispatcher import dispatcher_for
from retrograd.ir import ops
from retrograd.ir.interpreter import interpret
from retrograd.optimize import inlining


@pytest.fixture(autouse=True)
def calls_stay(monkeypatch):
    monkeypatch.setattr(inlining, "is_worth_inlining", lambda name, *_: name.startswith("main"))


def settle(y):
    for _ in range(6):
        y = math.cos(y) * y if y > 0.3 else math.exp(-y * y)
    return y


def either(y):
    if y > 0.5:
        return settle(settle(y) + 0.4)
    return settle(y * y)


def main_ensemble(x):
    total = 0.0
    for i in rg.prange(len(x)):
        y = x[i]
        for _ in range(7):
            y = math.sin(2 * y) + 0.2 if y < 0.6 else math.cos(y)
        total += y * y
    return total


def main_calls(x):
    y = 0.0
    for i in range(len(x)):
        y = 0.1 * y + either(x[i] + 0.1 * y)
    return y


def main_replayed_calls(x):
    total = 0.0
    for i in rg.prange(len(x)):
        total += either(x[i]) * (either(0.9 * x[i]) if x[i] > 0.2 else 1.0)
    return total


def nested(y, depth):
    return y if depth == 0 else settle(nested(y * y + 0.1, depth - 1))


def main_recursion(x):
    return nested(x[0], len(x) // 3) * either(x[1])


X = np.linspace(0.07, 0.95, 9)
BALANCED = [main_ensemble, main_calls, main_replayed_calls]


def differences(f, x=X):
    return [(f(x + step) - f(x - step)) / 2e-6 for step in 1e-6 * np.eye(len(x))]


def gradient_ir(f):
    checked = dispatcher_for(f, Options()).prepare((X,), {}).specialisation.races.program
    return pipeline.Pipeline().schedule(checked, [Step(True, (0,), (0,))])[0]


@pytest.mark.heavy(keep=2)
@pytest.mark.parametrize("f", BALANCED)
def test_a_frame_with_one_slot_fewer_overflows(f, monkeypatch):
    exact, shortened = stack_depth.max_depths, []
    found = interpret(gradient_ir(f), X, 0 * X, 1.0)[1]
    np.testing.assert_allclose(found, differences(f), rtol=1e-5, atol=1e-9)
    monkeypatch.setattr(layout, "require_room", lambda *_: None)

    def with_one_short(successors, stacks):
        """The deepest stack of the entry, whose graph is the last."""
        depths = exact(successors, stacks)
        shortened.append(deepest := max(depth or 0 for depth in depths))
        is_last = len(shortened) == count
        return [depth - 1 if depth == deepest and is_last else depth for depth in depths]

    monkeypatch.setattr(stack_depth, "max_depths", with_one_short)
    count = 0
    gradient_ir(f)
    count, shortened[:] = len(shortened), []
    short = gradient_ir(f)
    # To the interpreter, a view that does not fit its array is None.
    with pytest.raises((IndexError, AttributeError)):
        interpret(short, X, 0 * X, 1.0)


@pytest.mark.heavy(keep=1)
@pytest.mark.parametrize("f", [*BALANCED, main_recursion])
def test_derivatives_pass_through_frames(f):
    np.testing.assert_allclose(rg.grad(f)(X), differences(f), rtol=1e-5, atol=1e-9)
    np.testing.assert_allclose(rg.vjp(f, X)[1](1.0)[0], rg.grad(f)(X))
    twice = rg.grad(lambda x: np.sum(rg.grad(f)(x)))(X)
    np.testing.assert_allclose(twice, rg.hvp(f, (X,), np.ones(9)), atol=1e-12)


def test_a_bounded_callee_allocates_nothing():
    program = gradient_ir(main_calls)
    assert len(program.functions) > 2
    assert [name for name, f in program.functions.items() if ops.ALLOC in f.codes] == ["entry"]


def test_the_report_gives_each_tier_and_its_cause():
    def notes(f):
        return {
            (tape.sizing, tape.reason.split("; ")[-1]) for tape in rg.explain(f, X, argnums=0).tapes
        }

    assert ("constant", "no path takes its stack beyond a depth of 7") in notes(main_ensemble)
    line = main_calls.__code__.co_firstlineno + 2
    cause = f"the loop on line {line} has a count that is known only when it starts"
    assert ("launch", cause) in notes(main_calls)
    assert ("growing", "the frames of a recursion, whose depth has no bound") in notes(
        main_recursion
    )
