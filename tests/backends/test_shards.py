"""A module that is dealt into shards means what it did whole."""

import threading

import numpy as np
import pytest

import retrograd as rg
from retrograd.backends.cpu import Executable, executable, shards
from retrograd.dispatch import dispatcher


def smoothed(u, at):
    for _ in range(3):
        u = np.tanh(u + 0.1 * np.roll(u, 1)) / np.sum(u * u)
    return np.sum(np.exp(u)) * u[at]


@pytest.mark.heavy
def test_results_and_errors_do_not_depend_on_the_shards(monkeypatch, tmp_path):
    counts, found, u = [], [], np.linspace(0.1, 0.9, 37)

    def counting(text, _):
        counts.append(len(dealt := shards.shards_of(text, Executable.most_shards)))
        return dealt

    monkeypatch.setattr(shards, "LEAST_LINES", 50)
    monkeypatch.setattr(executable, "shards_of", counting)
    for most in (1, 5, 5):  # the last comes from the disk
        monkeypatch.setattr(Executable, "most_shards", most)
        monkeypatch.setenv("RETROGRAD_CACHE_DIR", str(tmp_path / str(most)))
        dispatcher._recent.cache_clear()
        found.append(rg.grad(smoothed)(u, 3))
    assert counts == [2, 6]  # with one for glue
    np.testing.assert_array_equal(found[1:], found[:2])
    slopes = [(smoothed(u + h, 3) - smoothed(u - h, 3)) / 2e-6 for h in 1e-6 * np.eye(37)]
    np.testing.assert_allclose(found[0], slopes, rtol=1e-5, atol=1e-8)
    with pytest.raises(IndexError, match="37"):
        rg.grad(smoothed)(u, 37)


def test_work_runs_side_by_side_and_its_failure_reaches_the_caller():
    both, before = threading.Barrier(2, timeout=60), threading.active_count()

    def work(shard):
        both.wait()
        return int(shard)

    assert shards.side_by_side(work, "1234", 2) == [1, 2, 3, 4]
    with pytest.raises(ValueError, match="'x'"):
        shards.side_by_side(work, "1x", 2)
    assert threading.active_count() <= before
