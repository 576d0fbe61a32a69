"""A profile's lines. The tests compare work that differs a thousandfold, and never a time."""

import json
import math
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from fuzzing import thresholds

import retrograd as rg
from retrograd.diagnosis import profile
from retrograd.dispatch import dispatcher


@pytest.fixture(autouse=True)
def briefly(monkeypatch):
    monkeypatch.setattr(profile, "LEAST_SECONDS", 0.1)


def uneven(x, steps):
    u = np.sqrt(x + 1.0)
    for _ in range(steps):
        for i in range(len(u)):
            u[i] = math.sin(u[i]) + math.cos(u[i - 1])
    return u[0]


@pytest.mark.heavy
def test_the_time_and_the_tape_go_to_the_lines_that_take_them():
    handler = signal.getsignal(signal.SIGPROF)
    report = rg.explain(uneven, np.linspace(0, 1, 100), 2000, argnums=0, profile=True)
    slowest = report.profile[0]
    assert slowest.text.startswith("u[i] = ")
    assert min(slowest.forward_seconds, slowest.reverse_seconds) > 0
    assert slowest.tape_bytes == report.tape_bytes >= 8 * 100 * 2000
    assert str(report).index("A call takes") < str(report).index("Loops")
    assert report._repr_html_().count("249,115,22,0.60") == 1
    assert signal.getsignal(signal.SIGPROF) == handler


def smoothed(u, rounds):
    for _ in range(rounds):
        for i in range(len(u)):
            u[i] = math.tanh(u[i] + math.cos(u[i - 1]))


def staged(x):
    u = x * np.sum(x * x)
    smoothed(u, 1000)
    smoothed(u, len(u))
    return u[0]


@pytest.mark.heavy(keep=0)
@pytest.mark.parametrize(
    "moved", [(), ("parts",), ("nests",), ("parts", "pieces")], ids=" and ".join
)
def test_however_the_code_is_cut_up(moved):
    dispatcher._recent.cache_clear()  # or the last case's inlining would stand
    with thresholds.moved(moved):
        report = rg.explain(staged, np.linspace(0, 0.1, 300), argnums=0, profile=True)
    assert ("linked(" in report.ir) == ("parts" in moved)
    assert report.profile[0].text.startswith("u[i] = ")
    assert min(report.profile[0].forward_seconds, report.profile[0].reverse_seconds) > 0


def factorised(a):
    shifted = a + 1.0
    return np.linalg.slogdet(shifted)[1]


@pytest.mark.heavy(keep=0)
def test_native_code_counts_for_the_line_that_called_it():
    report = rg.explain(factorised, np.eye(700), profile=True)
    assert "slogdet" in report.profile[0].text
    assert not any(row.reverse_seconds for row in report.profile)


def messy(x):
    total = np.sum(x) * json.loads("2")
    for k in list(range(2000)):
        total += math.sin(x[k % 3] * k) * math.cos(x[0] + k)
    return total


@pytest.mark.interpreted
def test_in_the_interpreted_tier():
    report = rg.explain(messy, np.ones(3), argnums=0, profile=True)
    for field in "reverse_seconds", "tape_bytes":
        assert "math.sin" in max(report.profile, key=lambda row: getattr(row, field)).text
    assert sum(row.forward_seconds for row in report.profile) > 0
    assert "json.loads" in report._repr_html_()


def test_there_is_none_unasked_or_on_a_device():
    assert rg.explain(math.sin, 1.0).profile == []
    with pytest.raises(ValueError, match="for the CPU"):
        rg.explain(math.sin, 1.0, profile=True, device="cuda-sim")


NAMED = """
import math, os, traceback, retrograd as rg
def wobble(x, n):
    assert n > 0
    for _ in range(n):
        x = math.sin(x)
    return x
try:
    rg.grad(wobble)(1.0, 0)
except AssertionError:
    print(os.getpid(), traceback.format_exc())
"""


@pytest.mark.heavy(keep=0)
def test_outside_profilers_get_names(tmp_path):
    (script := tmp_path / "named.py").write_text(NAMED)
    environment = os.environ | {"PYTHONPERFSUPPORT": "1"}
    printed = subprocess.check_output([sys.executable, script], env=environment, text=True)
    path = Path(f"/tmp/perf-{printed.split()[0]}.map")
    names = {line.split(" ", 2)[2] for line in path.read_text().splitlines()}
    path.unlink()
    assert {f"retrograd::wobble {script}:6", f"retrograd::wobble {script}:6 reverse"} <= names
    assert "in retrograd::wobble" in printed
