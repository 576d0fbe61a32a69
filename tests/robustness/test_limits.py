"""Code within the stated limits compiles, and code beyond them is refused."""

import sys

import numpy as np
import pytest
from differential import load

import retrograd as rg
from retrograd.compiler import passes, pipeline
from retrograd.trees import limits


def function(*lines):
    return "\n    ".join(["def f(x):", *lines]) + "\n"


def nest(count, heading, last):
    lines = [" " * k + heading.format(k) for k in range(count)]
    return function(*lines, " " * count + last, "return x")


def chain(count):
    return "".join(f"def f{k + 1}(x): return f{k}(x)\n" for k in range(count)) + "f0 = abs\n"


def elifs(count):
    arms = (f"elif x < {k}: x *= {k}" for k in range(count - 1))
    return function("if x < -1: x = 0.0", *arms, "return x")


PAIR = "import dataclasses\nPair = dataclasses.make_dataclass('Pair', 'ab')\n"
LEVELS, ITEMS = "more than 500 branches, loops and calls deep", "at most 10,000 items"
REFUSED = {
    "elifs": (elifs(510), LEVELS),
    "conditionals": (function("return " + "x if x < 0 else " * 510 + "x"), LEVELS),
    "comparisons": (function("return " + " < ".join(["x"] * 510)), LEVELS),
    "calls": (chain(510) + function("return f510(x)"), LEVELS),
    "calls met from below": (chain(600) + function("return f300(x) + f600(x)"), LEVELS),
    "statements": (function(*["pass"] * 50_001), "more than 50,000 statements"),
    "unrolled loops": (nest(12, "for i in (1, 2, 3, 4):", "x += 1"), "more than 10,000 copies"),
    "comprehensions": (
        function("return " + "[" * 8 + "x" + " for _ in range(8)]" * 8),
        "more than 10,000 copies",
    ),
    "a repeated tuple": (function("return (x,) * 10**12"), ITEMS),
    "a doubled tuple": (function(*["x = x, x"] * 60), ITEMS),
    "a doubled dataclass": (PAIR + function(*["x = Pair(x, x)"] * 60), ITEMS),
    "a global tuple": ("T = (1.0,) * 10_001\n" + function("return T[0]"), ITEMS),
    "a global list": ("T = [None] * 10_001\n" + function("return T[0]"), ITEMS),
    "a deep tuple": (function(*["x = (x,)"] * 101), "nest at most 100 deep"),
}


@pytest.mark.heavy(keep=4)
@pytest.mark.parametrize("name", REFUSED)
def test_code_beyond_a_limit(name, tmp_path):
    source, message = REFUSED[name]
    with pytest.raises(rg.CompileError, match=f'(?s){message}.*large.py", line .*Hint: '):
        rg.grad(load(tmp_path / "large.py", source).f)(1.5)


@pytest.mark.parametrize("container", [tuple, list])
def test_an_argument_beyond_a_limit(container):
    deep = 1.0
    for _ in range(5000):
        deep = container([deep])
    for value, message in ((deep, "at most 100 deep"), (container([None] * 10_001), ITEMS)):
        with pytest.raises(rg.CompileError, match=message):
            rg.jit(lambda value: 0)(value)


WITHIN = {
    "elifs": (elifs(limits.MOST_LEVELS - 10), 2.0),
    "calls": (chain(490) + function("return f490(x)"), 1.0),
    "loops": (nest(16, "for i{} in range(int(x)):", "x = x * x"), 3.0),
    "a sum of arrays": (
        function("import numpy", "a = numpy.full(9, x)", f"return ({' + '.join('a' * 700)})[8]"),
        700.0,
    ),
}


@pytest.mark.heavy
@pytest.mark.parametrize("name", WITHIN)
def test_code_near_a_limit(name, tmp_path, monkeypatch):
    monkeypatch.setattr(pipeline.Pipeline, "verifying", False)
    source, slope = WITHIN[name]
    assert rg.grad(load(tmp_path / "large.py", source).f)(1.5) == slope


INTERPRETED = {
    "elifs": (REFUSED["elifs"][0], 2.0),
    "conditionals": (REFUSED["conditionals"][0], 1.0),
    "a long sum in a hot loop": (
        function(
            "import re",
            "total = 0.0 * len(re.findall('a', ''))",
            f"for k in range(500_000): total += {' + '.join('x' * 250)}",
            "return total",
        ),
        1.25e8,
    ),
}


@pytest.mark.heavy(keep=1)
@pytest.mark.interpreted
@pytest.mark.filterwarnings("ignore::retrograd.InterpretedWarning")
@pytest.mark.parametrize("name", INTERPRETED)
def test_the_interpreted_tier_runs_deep_code(name, tmp_path):
    source, slope = INTERPRETED[name]
    assert rg.grad(load(tmp_path / "large.py", source).f)(1.5) == slope


def test_a_pass_that_exhausts_the_stack_is_a_refusal(monkeypatch):
    def endless(program):
        return endless(program)

    limit = sys.getrecursionlimit()
    monkeypatch.setattr(passes, "SCHEDULING", [endless])
    with pytest.raises(rg.CompileError, match="nests too deeply"):
        rg.jit(lambda x: x + 1)(np.ones(2))
    assert sys.getrecursionlimit() == limit
