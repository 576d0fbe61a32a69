"""Calls in a loop stay cheap, whatever their numbers, keywords and containers."""

import io
import math
import sys
import time
import weakref
from collections import namedtuple
from dataclasses import dataclass

import numpy as np
import pytest

import retrograd as rg
from retrograd.compiler import progress
from retrograd.compiler.pipeline import Pipeline
from retrograd.dispatch.dispatcher import MOST_RECOMPILATIONS, Dispatcher

TEMPERATURE = STEP = LABEL = WIDTH = None
Pair = namedtuple("Pair", "k c")


@dataclass
class Spring:
    k: float
    c: float
    turns: int = 7


@dataclass(slots=True)
class Slotted:
    k: float
    c: float


def counting(monkeypatch, cls, name):
    calls, method = [], getattr(cls, name)
    monkeypatch.setattr(cls, name, lambda *args: calls.append(1) or method(*args))
    return calls


def test_numbers_that_change_stop_being_compiled_in(monkeypatch):
    class Schedule:
        rate = 0.0

    def energy(x):
        return math.exp(-x / TEMPERATURE) * STEP + schedule.rate * x

    schedule, slope = Schedule(), rg.grad(energy)
    compiled = counting(monkeypatch, Pipeline, "check")
    for step in range(10, 30):
        monkeypatch.setitem(globals(), "TEMPERATURE", t := 1.1 / step)
        monkeypatch.setitem(globals(), "STEP", step)
        schedule.rate = step / 7
        assert slope(0.3) == pytest.approx(-step / t * math.exp(-0.3 / t) + step / 7)
    assert len(compiled) == 4


def test_the_closures_of_one_factory_share_their_code(monkeypatch):
    def objective(penalty):
        return lambda x: penalty * x**3

    compiled = counting(monkeypatch, Pipeline, "compile")
    for penalty in np.linspace(0.11, 0.93, 6).tolist():
        assert rg.grad(objective(penalty))(2.0) == pytest.approx(12 * penalty)
    assert len(compiled) == 2


def test_a_number_that_must_be_a_constant_stays_one(monkeypatch):
    last = rg.jit(lambda x: (x, 1, "a", None, x, 2, "b", None, x, 3, "c")[WIDTH])
    for width in range(5, 11):
        monkeypatch.setitem(globals(), "WIDTH", width)
        assert last(0.5) == (2, "b", None, 0.5, 3, "c")[width - 5]


def test_a_warning_names_what_keeps_recompiling(monkeypatch):
    length = rg.jit(lambda label: len(label))
    with pytest.warns(RuntimeWarning, match="because `label` keeps changing") as caught:
        for k in range(MOST_RECOMPILATIONS + 3):
            assert length(f"run {k:03}") == 7
    assert len(caught) == 1
    length = rg.jit(lambda: len(LABEL))
    with pytest.warns(RuntimeWarning, match="because `LABEL` keeps changing"):
        for k in range(MOST_RECOMPILATIONS + 1):
            monkeypatch.setitem(globals(), "LABEL", f"run {k:03}")
            assert length() == 7


def by_field(p, x, dt=0.5, *, gain=2.0):
    return gain * dt * (p.k * x[0] + p.c * p.c)


def by_key(p, x, dt=0.5, *, gain=2.0):
    return gain * dt * (p["k"] * x[0] + p["c"] * p["c"])


@pytest.mark.parametrize("make", [Spring, Slotted, Pair, lambda k, c: {"k": k, "c": c}])
def test_keywords_defaults_and_containers_take_the_fast_path(make, monkeypatch):
    f = by_key if isinstance(make(0, 0), dict) else by_field
    both, prepared = rg.value_and_grad(f), counting(monkeypatch, Dispatcher, "prepare")
    for k in (1.0, 2.0, 3.0, 4.0):
        p, x = make(k, -k), np.array([k + 1])
        value, gradient = both(p, gain=3.0, x=x)
        assert value == f(p, x, gain=3.0)
        assert gradient == make(1.5 * (k + 1), -3 * k, *[None] * (make is Spring))
    assert len(prepared) == 2


def test_the_fast_path_notices_whatever_differs(monkeypatch):
    compiled, x, p = rg.jit(by_field), np.ones(1), Spring(1.0, 2.0)
    for _ in range(3):
        assert compiled(p, x) == 5.0
    assert compiled(Spring(1, 2), x) == compiled(Pair(1.0, 2.0), x) == 5.0
    assert compiled(p, x, gain=4.0) == compiled(p, x, dt=1.0) == 10.0
    monkeypatch.setitem(by_field.__kwdefaults__, "gain", 4.0)
    assert compiled(p, x) == 10.0
    monkeypatch.setattr(by_field, "__defaults__", (1.0,))
    assert compiled(p, x) == 20.0
    with pytest.raises(TypeError):
        compiled(p, x, other=1.0)
    alive = weakref.ref(p)
    del p
    assert alive() is None


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize("stream", [Terminal, io.StringIO])
def test_only_a_terminal_sees_a_long_compilation(stream, monkeypatch):
    monkeypatch.setattr(sys, "stderr", output := stream())
    with progress.showing_progress("f", progress.PATIENCE, lambda: "pull back"):
        while stream is Terminal and not output.getvalue():
            time.sleep(0.01)
    if stream is Terminal:
        assert output.getvalue().startswith("\rCompiling f: pull back, ")
        assert output.getvalue().endswith(" \r")
    else:
        assert not output.getvalue()
