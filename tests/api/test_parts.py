"""Large functions are compiled apart, to the same results, and only again when they change."""

import numpy as np
import pytest

import retrograd as rg
from retrograd.backends.cpu import Executable
from retrograd.compiler import parts
from retrograd.optimize import inlining
from retrograd.runtime.memory import live_blocks

MODEL = """
import math
import numpy as np

def diffuse(u, v):
    for i in range(1, len(u)):
        u[i] += {rate} * math.tanh(v[i - 1] - u[i])

def react(u, where):
    for i in range(len(where)):
        u[where[i]] = math.sin(u[where[i]])

def split(u):
    return u[1:] * u[:-1], u[1:]

def loss(x, where, same):
    u, v = x.copy(), x * x
    for _ in range(len(where)):
        diffuse(u, u if same else v)
        react(v, where)
        product, view = split(v)
        view *= 0.9
        u[1:] += 0.1 * product * v[1:]
    return np.sum(u * v)
"""
X, WHERE = np.linspace(0.1, 0.9, 7), np.array([4, 0, 5])


@pytest.fixture(autouse=True)
def compiled(monkeypatch):
    """The symbols of the parts that are compiled. However small, each function is one."""
    monkeypatch.setattr(inlining, "LARGE_PROGRAM", 0)
    monkeypatch.setattr(inlining, "ALWAYS_INLINED", 0)
    monkeypatch.setattr(parts, "LEAST_OPS", 0)
    symbols, make = [], Executable.__init__

    def spy(self, program, strict_float, parts=(), linked_as=""):
        symbols.extend(filter(None, [linked_as]))
        make(self, program, strict_float, parts, linked_as)

    monkeypatch.setattr(Executable, "__init__", spy)
    return symbols


def load(path, text):
    path.write_text(text)
    exec(compile(text, str(path), "exec"), names := {"__name__": path.stem})
    return names["loss"]


def assert_right(loss, *rest):
    value, gradient = rg.value_and_grad(loss)(X, *rest)
    steps = 1e-6 * np.eye(len(X))
    assert value == pytest.approx(loss(X, *rest))
    expected = [(loss(X + step, *rest) - loss(X - step, *rest)) / 2e-6 for step in steps]
    np.testing.assert_allclose(gradient, expected, rtol=1e-6)


@pytest.mark.heavy
@pytest.mark.optimised
def test_operands_may_overlap_and_results_may_be_views(tmp_path, compiled):
    loss = load(tmp_path / "model.py", MODEL.format(rate=0.3))
    for same in (False, True):
        assert_right(loss, WHERE, same)
        assert rg.jit(loss)(X, WHERE, same) == pytest.approx(loss(X, WHERE, same))
    assert {symbol.split(".")[1].split("_")[0] for symbol in compiled} == {
        "diffuse",
        "react",
        "split",
    }


def test_an_edit_recompiles_its_own_function_and_errors_follow_their_lines(tmp_path, compiled):
    assert_right(load(tmp_path / "first.py", MODEL.format(rate=0.3)), WHERE, False)
    compiled.clear()
    text = MODEL.format(rate="(0.2\n            + u[i - 1])")
    assert_right(edited := load(tmp_path / "second.py", text), WHERE, False)
    assert compiled
    assert all("diffuse" in symbol for symbol in compiled)

    line = 1 + next(k for k, each in enumerate(text.splitlines()) if "math.sin" in each)
    before = live_blocks()
    with pytest.raises(IndexError, match=f'second.py", line {line}\n'):
        rg.grad(edited)(X, np.array([1, 9, 2]), False)
    assert live_blocks() <= before


@pytest.mark.heavy
def test_a_report_covers_parts_that_came_from_disk(tmp_path):
    for name, rate in ("first", 0.3), ("second", 0.4):
        loss = load(tmp_path / f"{name}.py", MODEL.format(rate=rate))
        report = rg.explain(loss, X, WHERE, False, argnums=0)
        assert "for i in range(len(where)):" in {loop.at.text for loop in report.loops}
