"""Flags between groups of warps: their balance, their shared ids, and the fallback."""

import random

import numpy as np
import pytest
from block_kernels import CASES, data
from differential import load
from kernel_checks import assert_runs_as_python, on_device

from retrograd import blocks, shared, threads


def pipelines(folder, guards, groups, prologue=()):
    """A kernel with one two-slot pipeline under each guard. A group is a first thread."""
    lines = list(prologue)
    for number, (guard, (producer, consumer)) in enumerate(zip(guards, groups, strict=True)):
        lines += [
            f"ring{number} = shared((2, 32))",
            f"if {guard}:",
            "    for k in range(steps):",
            f"        for t in threads({producer}, {producer + 32}):",
            f"            ring{number}[k % 2, t - {producer}] = x[k, t - {producer}] + {number}",
            f"        for t in threads({consumer}, {consumer + 32}):",
            f"            out[b, t - {consumer}] += ring{number}[k % 2, {consumer + 31} - t]",
        ]
    head = [
        "from retrograd import blocks, shared, threads",
        "def kernel(x, out, steps, split):",
        "    for b in blocks(len(out)):",
    ]
    source = "\n".join([*head, *(f"        {line}" for line in lines)])
    return load(folder / "pipelines.py", source).kernel


def distinct_groups(count):
    """No two pipelines have the same producers and consumers, so only guards can part them."""
    pairs = [(32 * p, 32 * c) for p in range(5) for c in range(5) if p != c]
    return pairs[:count]


@pytest.mark.heavy
@pytest.mark.parametrize("seed", range(2))
def test_twenty_exclusive_pipelines_share_four_ids_in_any_order(seed, tmp_path):
    rng = random.Random(seed)
    bounds = [f"from{k} = b >= split + {k}" for k in range(21)]
    names = [f"only{k} = from{k} and not from{k + 1}" for k in range(20)]
    prologue = rng.sample(bounds, 21) + rng.sample(names, 20)
    guards = rng.sample([f"only{k}" for k in range(20)], 20)
    f = pipelines(tmp_path, guards, distinct_groups(20), prologue)
    args = data(5, 32), np.zeros((21, 32)), 5, 1
    report = on_device(f, *args)
    assert (len(report.flags), report.flag_ids, report.barriers) == (40, 4, [])
    assert_runs_as_python(f, args, device="cuda-sim")


@pytest.mark.heavy
def test_pipelines_that_can_run_together_fall_back_to_barriers(tmp_path):
    f = pipelines(tmp_path, [f"b >= split - {k}" for k in range(5)], distinct_groups(5))
    args = data(5, 32), np.zeros((2, 32)), 5, 1
    report = on_device(f, *args)
    assert 12 <= report.flag_ids <= 15 and report.barriers
    assert_runs_as_python(f, args, device="cuda-sim")


def test_the_same_groups_use_their_ids_again(tmp_path):
    f = pipelines(tmp_path, ["b >= split"] * 5, [(0, 32)] * 5)
    args = data(5, 32), np.zeros((2, 32)), 5, 1
    report = on_device(f, *args)
    assert (report.flag_ids, report.barriers) == (4, [])
    assert_runs_as_python(f, args, device="cuda-sim")


def test_guards_that_change_with_the_trip_do_not_exclude_each_other():
    def alternate(x, out):
        for _ in blocks(1):
            one, other = shared(32), shared(32)
            for k in range(len(x)):
                if k % 2 == 0:
                    for t in threads(0, 32):
                        one[t] = x[k, t]
                    for t in threads(32, 64):
                        out[0, t - 32] += one[63 - t]
                else:
                    for t in threads(64, 96):
                        other[t - 64] = x[k, t - 64]
                    for t in threads(96, 128):
                        out[1, t - 96] += other[127 - t]

    args = data(6, 32), np.zeros((2, 32))
    assert on_device(alternate, *args).flag_ids == 4
    assert_runs_as_python(alternate, args, device="cuda-sim")


@pytest.mark.parametrize("steps", [-1, 0, 1, 2, 3])
def test_flags_balance_however_few_the_trips(steps):
    case = CASES["producer_and_consumer"]
    assert_runs_as_python(case.f, (*case.args()[:2], steps), device="cuda-sim")


def test_three_stages_have_rings_as_deep_as_their_buffers():
    def stages(x, out):
        for _ in blocks(1):
            raw, cooked = shared((3, 32)), shared(32)
            for k in range(len(x)):
                for t in threads(0, 32):
                    raw[k % 3, t] = x[k, t]
                for t in threads(32, 64):
                    cooked[t - 32] = 2.0 * raw[k % 3, 63 - t]
                for t in threads(64, 96):
                    out[t - 64] += cooked[t % 7]

    args = data(8, 32), np.zeros(32)
    report = on_device(stages, *args)
    assert sorted(len(flag.ids) for flag in report.flags) == [1, 1, 3, 3] and not report.barriers
    assert_runs_as_python(stages, args, device="cuda-sim")


def test_groups_that_split_a_warp_get_a_barrier():
    def halves(x, out):
        for _ in blocks(1):
            tile = shared(16)
            for t in threads(0, 16):
                tile[t] = x[t]
            for t in threads(16, 32):
                out[t - 16] = tile[31 - t]

    report = on_device(halves, data(16), np.zeros(16))
    assert (len(report.barriers), report.flag_ids) == (1, 0)


@pytest.mark.parametrize(("inside", "ids"), [(True, 5), (False, 4)])
def test_only_a_barrier_after_a_pipeline_frees_its_ids(inside, ids):
    def two_in_a_row(x, out):
        for _ in blocks(1):
            ring, other, tile = shared((2, 32)), shared(32), shared((8, 32))
            for k in range(6):
                for t in threads(0, 32):
                    ring[k % 2, t] = x[k, t]
                for t in threads(32, 64):
                    out[0, t - 32] += ring[k % 2, 63 - t]
                if inside:
                    for t in threads(64, 96):
                        tile[k, t - 64] = x[k, t - 64]
                    for t in threads(64, 96):
                        out[1, t - 64] += tile[k, 95 - t]
            if not inside:
                for t in threads(32):
                    out[0, t] *= 2.0
            for t in threads(64, 96):
                other[t - 64] = x[0, t - 64]
            for t in threads(96, 128):
                out[2, t - 96] = other[127 - t]

    args = data(6, 32), np.zeros((3, 32))
    assert on_device(two_in_a_row, *args).flag_ids == ids
    assert_runs_as_python(two_in_a_row, args, device="cuda-sim")
