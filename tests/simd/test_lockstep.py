"""Loops in lockstep give CPython's values and errors, and the derivatives that differences do."""

import math
import random

import numpy as np
import pytest
from checks import Case, agree, check_gradient, check_jvp, check_value, wiggle

import retrograd as rg


def oscillators(k, steps):
    total = 0.0
    for p in rg.prange(len(k)):
        x, v = 1.0, 0.0
        for t in range(steps):
            v -= 0.1 * k[p, t % 3] * math.sin(x)
            x += 0.1 * v
            total += x * x
    return total


def early_exits(x, steps):
    total = 0.0
    for p in rg.prange(len(x)):
        s, alive = x[p, 0], True
        for t in range(steps):
            s = s * 0.9 + 0.2 * math.exp(x[p, t % 3] * 0.3) * x[0, 1]
            if abs(s) > 0.3 + 0.1 * p:
                alive = False
                break
        total += s if alive else 2 * s * s
    return total


def own_tables(x, steps):
    total = 0.0
    for p in rg.prange(len(x)):
        table, seen = np.zeros(steps + p), np.zeros(steps + p, np.int64)
        table[0] = x[p, 0]
        for t in range(1, steps + p):
            if table[t - 1] > x[p, 1]:
                table[t] = table[t - 1] * x[p, 2] - 0.2
                seen[t] = t // 2
            else:
                table[t] += math.cos(table[seen[t - 1]]) * 0.3
        total += table[steps // 2 + p]
    return total


def columns(x, steps):
    out, hits = np.zeros((steps, len(x))), np.zeros(4)
    for p in range(len(x)):
        out[0, p] = x[p, 0]
        for t in range(1, steps):
            out[t, p] = math.tanh(out[t - 1, p] + x[p, 1])
            if out[t, p] > 0:
                hits[(p + t) % 4] += out[t, p] * x[p, 2]
    return np.sum(out * out) + np.sum(hits**3)


PROGRAMS = [oscillators, early_exits, own_tables, columns]


@pytest.mark.optimised
@pytest.mark.parametrize("f", PROGRAMS)
def test_every_size_of_the_last_group(widened, f):
    compiled = rg.jit(f)
    for count in range(20):
        x = wiggle((count, 3))
        agree(compiled(x, 21), f(x, 21))
    assert widened


@pytest.mark.heavy(keep=2)
@pytest.mark.parametrize("f", PROGRAMS)
def test_derivatives(widened, f):
    case = Case(f, lambda: (wiggle((11, 3)), 37), (0,))
    check_gradient(case)
    assert widened
    check_jvp(case)


def test_an_ensemble_is_chosen_and_reported():
    report = rg.explain(rg.grad(oscillators), wiggle((64, 3)), 5)
    assert any(note.vectorised and note.parallel for note in report.loops), report.loops


def lookups(table, index):
    total = 0.0
    for p in rg.prange(len(index)):
        for t in range(index.shape[1]):
            total += table[index[p, t]]
    return total


def test_the_error_is_that_of_the_lowest_iteration(widened):
    table, compiled = np.arange(5.0), rg.jit(lookups)
    for low, high in [(0, 1), (2, 7), (9, 10), (3, 12)]:
        index = np.full((13, 4), -1)
        assert compiled(table, index) == 208
        index[low, 3], index[high, 0] = 50, 60
        with pytest.raises(IndexError, match="index 50 "):
            compiled(table, index)
    assert widened


def test_iterations_before_an_error_have_finished(widened):
    def fill(out, table, index):
        for p in range(len(index)):
            for t in range(index.shape[1]):
                out[p, t] = table[index[p, t]]

    out, index = np.zeros((8, 4)), np.zeros((8, 4), int)
    index[3, 1] = 9
    with pytest.raises(IndexError):
        rg.jit(fill)(out, np.ones(2), index)
    assert out.sum() == 13


def test_dependent_iterations_stay_in_order(widened):
    def smooth(x):
        x = x.copy()
        for p in range(1, len(x)):
            x[p] = math.sin(x[p - 1]) + x[p]
        return x

    agree(rg.jit(smooth)(wiggle(20)), smooth(wiggle(20)))


class _Writer:
    """Random bodies for a loop over `p`, with branches and loops on which iterations disagree."""

    def __init__(self, seed):
        self.random, self.counters = random.Random(seed), []

    def index(self):
        terms = ["p", "k", "n", "1", "picks[p]", *self.counters, *self.counters]
        return " + ".join(self.random.sample(terms, self.random.choice([1, 1, 2])))

    def number(self, depth=2):
        if not depth:
            forms = [
                "a",
                "b",
                "x[p, ({}) % 3]",
                "own[({}) % n]",
                "x[({}) % len(x), 1]",
                "0.1 * ({})",
            ]
            return self.random.choice(forms).format(self.index())
        forms = ["math.sin({} + {})", "0.5 * ({} - {})", "math.tanh({} * {})"]
        return self.random.choice(forms).format(self.number(depth - 1), self.number(0))

    def test(self):
        forms = [f"{self.number(1)} > 0.1234", f"({self.index()}) % 3 == 1"]
        return self.random.choice(forms)

    def block(self, depth):
        lines = [line for _ in range(self.random.randint(1, 3)) for line in self.statement(depth)]
        return ["    " + line for line in lines]

    def statement(self, depth):
        choose, kind = self.random.choice, self.random.randrange(12 if depth else 7)
        if kind < 6:
            places = "a =", "b =", "total +=", f"own[({self.index()}) % n] {choose(['=', '+='])}"
            places += f"bins[({self.index()}) % 3] +=", f"out[({self.index()}) % 2, p] ="
            return [f"{places[kind]} {self.number()}"]
        if kind == 6:
            return [f"k = ({self.index()}) % 5"]
        if kind < 9:
            otherwise = choose([[], ["else:", *self.block(depth - 1)]])
            return [f"if {self.test()}:", *self.block(depth - 1), *otherwise]
        count = choose(["n", "p % 4", "picks[p]", "k", "6 * n"])
        self.counters.append(counter := f"t{depth}")
        body = self.block(depth - 1)
        body += choose([[], [f"    if {self.test()}:", "        break"]])
        self.counters.pop()
        return [f"for {counter} in range({count}):", *body]

    def source(self):
        body = [
            "    a, b, k, own = x[p, 0], x[p, 2], 0, np.zeros(n)",
            *self.block(3),
            *self.block(2),
        ]
        lines = [
            "total, bins, out = 0.0, np.zeros(3), np.zeros((2, len(x)))",
            "for p in range(len(x)):",
            *body,
            "    total += a * b + own[1] * k",
            "return total + np.sum(np.sin(bins)) + np.sum(out * out)",
        ]
        text = "\n    ".join(["import math\nimport numpy as np\ndef f(x, picks, n):", *lines])
        parallel = self.random.random() < 0.7 and "bins[" not in text
        return text.replace("for p in range", "for p in rg.prange") if parallel else text


@pytest.mark.heavy
@pytest.mark.parametrize("seed", range(24))
def test_random_loops(widened, tmp_path, seed):
    (file := tmp_path / "loop.py").write_text(source := _Writer(seed).source())
    exec(compile(source, file, "exec"), space := {"rg": rg})
    case = Case(space["f"], lambda: (wiggle((11, 3), seed), np.arange(11) * 7 % 5, 4), (0,))
    check_value(case)
    assert widened
    one_by_one = rg.grad(case.f, memory="1GB")  # a budget keeps loops out of lockstep
    agree(rg.grad(case.f)(*case.args()), one_by_one(*case.args()), 1e-11)
