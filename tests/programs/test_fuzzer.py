"""The fuzzer sees the faults that it is there for, and cuts them down."""

import os
import time
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from fuzzing import families, thresholds
from fuzzing.__main__ import Run, main
from fuzzing.samples import Sample
from fuzzing.shrinking import shrink
from fuzzing.workers import Lost, Worker

import retrograd as rg
from retrograd.compiler import parts
from retrograd.ir import ops

SOURCE = """\
import math
def arguments(draw):
    return draw.floats(5), draw.float()
def program(x, a):
    for i in range(len(x)):
        a = math.cos(a)
        x[i] = x[i] * math.sinh(a + x[i - 1])
    return 50 * a * x[0], x
"""


@pytest.fixture
def wrong_slope():
    right = ops.SINH.partials
    object.__setattr__(ops.SINH, "partials", lambda x, out: (1.01 * x.op("cosh"),))
    yield
    object.__setattr__(ops.SINH, "partials", right)


@pytest.mark.heavy(keep=3)
@pytest.mark.parametrize("check", ["grad", "lanes", "jvp_lanes", "jacobian", "hvp"])
def test_a_slope_that_is_slightly_wrong_fails(check, wrong_slope):
    found = families.outcome("indices", Sample(0, SOURCE, check, wrt=(0, 1)))
    assert found.verdict == "failed" and "is wrong" in found.reason


def test_a_program_on_a_kink_is_skipped():
    sample = Sample(0, SOURCE.replace("math.cos(a)", "abs(x[4] - start)"), "grad", wrt=(0,))
    source = sample.source.replace("(x, a)", "(x, start, a=0.0)")
    source = source.replace("draw.floats(5), draw.float()", "(x := draw.floats(5)), float(x[4])")
    assert families.outcome("indices", replace(sample, source=source)).verdict == "skipped"


def test_shrinking_keeps_only_what_the_failure_needs():
    def still_fails(sample):
        try:
            module = sample.load()
            module.program([1.0, 2.0], 1e3)
        except Exception as error:
            return isinstance(error, OverflowError)

    sample = Sample(0, SOURCE.replace("math.cos(a)", "2 * a"), threads=3)
    shrunk = shrink(sample, still_fails, seconds=600)
    assert shrunk.threads == 1 and "math.sinh(a)" in shrunk.source and "2 * a" not in shrunk.source


@pytest.mark.heavy
def test_a_crash_or_a_hang_ends_only_the_worker():
    with closing(Worker(patience=600)) as worker:
        with pytest.raises(Lost, match="crash: exit code 7"):
            worker.call(os._exit, 7)
        assert worker.call(abs, -2) == 2
        worker.patience = 0.1
        with pytest.raises(Lost, match="hang"):
            worker.call(time.sleep, 600)


@pytest.mark.heavy
def test_a_run_counts_what_it_compared(capsys):
    assert main(["--family", "jumps", "--seed", "5", "--count", "2", "--workers", "1"]) == 0
    *_, total, seeds = capsys.readouterr().out.splitlines()
    assert (total.split()[:2], seeds) == (["total", "2"], "Seeds 5 to 6.")


@pytest.mark.parametrize("verdict", ["refused", "skipped"])
def test_a_run_that_compares_too_little_stops_and_fails(verdict):
    run = Run(SimpleNamespace(family=["arrays"], seed=0, count=1000))
    run.tally["arrays", "checked"], run.tally["arrays", verdict] = 100, 10
    assert run.unfinished() and not run.excesses()
    run.tally["arrays", verdict] = 100
    assert not run.unfinished() and verdict in run.excesses()[0]


def test_every_threshold_exists():
    with thresholds.moved(thresholds.THRESHOLDS):
        assert parts.LEAST_OPS == 1
    assert parts.LEAST_OPS > 1


def shifted(a):
    for i in range(len(a)):
        for j in range(1, a.shape[1]):
            a[i, j] = a[i, j - 1]


@pytest.mark.heavy(keep=0)
def test_a_moved_threshold_sends_a_small_program_down_another_path():
    def is_in_lockstep(*names):
        with thresholds.moved(names):
            return "share each vector" in rg.explain(lambda a: shifted(a), np.ones((9, 5))).ir

    assert is_in_lockstep(*thresholds.THRESHOLDS)
    assert not is_in_lockstep()
