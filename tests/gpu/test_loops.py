"""Which loops become kernels, and what those compute."""

import math

import checks
import numpy as np
import pytest
from device_code import assert_assembles
from fuzzing import thresholds

import retrograd as rg
from retrograd.dispatch.transfers import driver_for
from retrograd.trees.flatten import flatten


def notes(f, *args, **options):
    """The report's loops, by the text of their lines."""
    return {note.at.text: note for note in rg.explain(f, *args, **options).loops}


def assert_like_python(f, device, *args):
    mine, theirs = ([np.copy(a) if np.ndim(a) else a for a in args] for _ in range(2))
    got, want = rg.jit(f, device=device)(*mine), f(*theirs)
    checks.agree([got, *mine], [want, *theirs])


def box(x, depth):
    total = 0.0
    for i in rg.prange(x.shape[0]):
        scale = x[i, 0, 0]
        for j in range(x.shape[1]):
            for k in range(depth):
                total += scale * x[i, j, k] * (i + 2 * j + 3 * k)
    return total


@pytest.mark.parametrize("depth", [-1, 0, 1, 7])
def test_a_perfect_nest_shares_one_grid(depth, device):
    x = checks.wiggle((9, 6, 7))
    assert_like_python(box, device, x, depth)
    assert all(note.parallel for note in notes(box, x, depth, device=device).values())


def test_a_count_that_follows_any_loop_around_it_stays_out_of_the_grid(device):
    def wedge(x):
        total = 0.0
        for i in rg.prange(x.shape[0]):
            for j in range(x.shape[1]):
                for k in range(i):
                    total += x[i, j, k] * (j + 2 * k)
        return total

    assert_like_python(wedge, device, checks.wiggle((7, 6, 7)))


def test_the_checks_before_an_empty_inner_loop_still_run(device):
    def rows(x, weights, n):
        for i in rg.prange(len(x)):
            weight = weights[i]
            for j in range(n):
                x[i, j] *= weight

    with pytest.raises(IndexError, match=r"(?s)index 5 is out.*weight = weights\[i\]"):
        rg.jit(rows, device=device)(np.ones((8, 8)), np.ones(5), 0)


def shots(speeds, n):
    total = 0.0
    for shot in rg.prange(len(speeds)):
        field = np.zeros((n, n))
        for _ in range(3):
            for i in range(n):
                for j in range(n):
                    field[i, j] = math.sin(field[i, j] + speeds[shot] * (i + 2 * j) / n)
        total += np.sum(field)
    return total


@pytest.mark.parametrize(("n", "most_blocks"), [(5, 1), (64, 32)])
def test_a_few_long_iterations_give_way_to_the_loops_inside(n, most_blocks, device, monkeypatch):
    driver, blocks = driver_for(device, flatten(())), []
    launch = driver.launch
    monkeypatch.setattr(driver, "entry_points", (0, 0, 0))  # so that Python makes each launch
    monkeypatch.setattr(driver, "launch", lambda *args: (blocks.append(args[1]), launch(*args)))
    speeds = checks.wiggle(3)
    got = rg.value_and_grad(shots, device=device)(speeds, n)
    checks.agree(got, rg.value_and_grad(shots)(speeds, n))
    assert max(blocks) == most_blocks


def histogram(where, weights, bins):
    for k in range(len(where)):
        bins[where[k]] += weights[k]
    for k in range(1, len(bins)):
        bins[k] += 0.5 * bins[k - 1]
    return bins[-1]


def test_a_scatter_is_parallel_and_a_recurrence_has_one_thread(device):
    args = np.arange(300) ** 2 % 7, checks.wiggle(300), np.zeros(7)
    assert_like_python(histogram, device, *args)
    found = notes(histogram, *args, device=device)
    assert found["for k in range(len(where)):"].parallel
    recurrence = found["for k in range(1, len(bins)):"]
    assert not recurrence.parallel
    assert "one-thread kernel" in recurrence.reason
    assert [at.text for at in rg.explain(histogram, *args, device=device).atomics] == [
        "bins[where[k]] += weights[k]"
    ]


def test_strict_sums_keep_their_order(device):
    args = np.arange(300) ** 2 % 7, np.exp(20 * checks.wiggle(300))
    compiled = rg.jit(histogram, device=device, strict_float=True)
    assert compiled(*args, np.zeros(7)) == histogram(*args, np.zeros(7))


def reductions(x, counts):
    total, product, least, most, last = 1.5, 1.0, math.inf, -1, 0.0
    for i in range(len(x)):
        total += x[i]
        product *= 1 + x[i] / 64
        least = min(least, x[i])
        most = max(most, i % 100)
        last = x[i]
        if x[i] > 0:
            counts[1] += 1
    return total, product, least, most, last


@pytest.mark.parametrize("n", [0, 1, 33, 128, 1000])
@pytest.mark.parametrize("dtype", [np.int64, np.uint8])
def test_every_kind_of_reduction(n, dtype, device):
    x, mine, theirs = checks.wiggle(n), np.zeros(2, dtype), np.zeros(2, dtype)
    with np.errstate(over="ignore"):
        expected = reductions(x, theirs)
    np.testing.assert_allclose(rg.jit(reductions, device=device)(x, mine), expected, rtol=1e-12)
    np.testing.assert_array_equal(mine, theirs)
    assert all(note.parallel for note in rg.explain(reductions, x, mine, device=device).loops)


def test_a_sum_takes_shuffles_and_one_atomic(device):
    ptx = rg.explain(lambda x: np.sum(x * x), np.ones(9, np.float32), device=device).ptx
    assert_assembles(ptx)
    assert "shfl.sync.bfly" in ptx
    assert ptx.count("atom.global.add") == 1


def test_a_sum_into_an_element_that_is_never_reached_touches_nothing(device):
    def guarded(x, out, k):
        for i in rg.prange(len(x)):
            if k < len(out):
                out[k] += x[i]
        return out

    assert_like_python(guarded, device, np.ones(50), np.zeros(3), 10**9)


def gather(x, where):
    out = np.empty(len(where))
    for i in rg.prange(len(where)):
        out[i] = x[where[i]]
    assert len(x) > 100
    return out


def test_the_first_failure_in_order_is_raised_and_the_device_lives_on(device):
    where, compiled = np.arange(1000) % 5, rg.jit(gather, device=device)
    where[[300, 301, 700, 999]] = 17, 18, 19, 20
    with pytest.raises(IndexError) as on_cpu:
        rg.jit(gather)(np.ones(5), where)
    with pytest.raises(IndexError) as raised:
        compiled(np.ones(5), where)
    assert str(raised.value) == str(on_cpu.value)
    with pytest.raises(AssertionError):
        compiled(np.ones(50), where)
    np.testing.assert_array_equal(compiled(np.arange(200.0), where), where)


def test_no_kernel_runs_after_one_has_failed(device):
    def chase(where, x):
        for _ in range(1500):
            for i in rg.prange(len(x)):
                x[i] = where[x[i]]

    where = np.arange(1, 1301)
    with pytest.raises(IndexError, match="index 1300 is out of bounds"):
        rg.jit(chase, device=device)(where, x := np.zeros(2, int))
    assert not x.any()  # a NumPy argument is written back only on success


def settle(x, visits, tolerance):
    total = 0.0
    for i in rg.prange(len(x)):
        visits[i] += 1
        level, trail = x[i], np.zeros(1)
        while abs(level) > tolerance:
            level = 0.9 * math.sin(level)
            longer = np.empty(len(trail) + 1)
            longer[:-1], longer[-1] = trail, level
            trail = longer
        total += np.sum(trail * trail)
    return total


@pytest.mark.heavy(keep=1)
@pytest.mark.parametrize("memory", [None, 10**6])
def test_a_heap_that_overflows_grows_and_no_write_is_made_twice(memory, device):
    x = checks.wiggle(100)
    for tolerance in (0.5, 1e-3):
        value = rg.jit(settle, device=device, memory=memory)(x, visits := np.zeros(100), tolerance)
        checks.agree(value, settle(x, np.zeros(100), tolerance))
        assert (visits == 1).all()
    gradient = rg.grad(settle, device=device, memory=memory)(x, visits, 1e-3)
    checks.agree(gradient, rg.grad(settle)(x, np.zeros(100), 1e-3))
    assert (visits == 2).all()


def scratch(x, n, wide):
    for i in rg.prange(len(x)):
        for _ in range(3):
            table = np.zeros((n, 2 * n if wide else n), np.float32)
            table[1:, ::2] = i
            row = table[-1].astype(np.float64) if i % 2 else x[i]
            flipped = table.T[::-1].reshape(-1)
            x[i, 0] += np.sum(row[1:]) + flipped[1] + flipped[-1]
    return x


@pytest.mark.filterwarnings("ignore::retrograd.SerialLoopWarning")
def test_views_of_a_threads_own_arrays(device):
    assert_like_python(scratch, device, checks.wiggle((40, 6)), 5, True)


def test_a_size_that_is_never_allocated_is_never_reserved(device):
    def rarely(x, n):
        for i in rg.prange(len(x)):
            if x[i] < 0:
                x[i] = np.argmin(np.cumsum(np.full(n, x[i])))
        return x

    assert_like_python(rarely, device, np.ones(9), 2**50)
    with pytest.raises(MemoryError, match=r"(?s)shape \(1125899906842624\).*np.full"):
        rg.jit(rarely, device=device)(-np.ones(9), 2**50)


def test_exhausted_memory_names_the_line(device):
    def huge(n):
        return np.zeros(n)

    with pytest.raises(MemoryError, match=r"(?s)on the GPU.*np.zeros\(n\)"):
        rg.jit(huge, device=device)(2**45)


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def test_a_loop_that_recurses_stays_on_the_host_and_says_so(device):
    def table(out):
        for i in rg.prange(len(out)):
            out[i] += fibonacci(i)
        return out

    assert_like_python(table, device, np.ones(8))
    (note, *_) = notes(table, np.ones(8), device=device).values()
    assert not note.parallel
    assert "on the host" in note.reason


def level(a):
    w, v = np.linalg.eigh(a + a.T)
    return np.sum(np.sin(v @ np.diag(np.exp(w / 2)) @ v.T))


def descend(a, depth):
    total = np.sin(level(a))
    if depth > 0:
        total += descend(a, depth - 1) * np.cos(total)
    return total


@pytest.mark.heavy
def test_the_records_of_a_recursions_tape_stay_on_the_host(device):
    def f(a, depth):
        return descend(a, depth - 1)

    a = np.sin(np.arange(25.0)).reshape(5, 5)
    with thresholds.moved(["tapes"]):
        checks.agree(rg.grad(f, device=device)(a, 3), rg.grad(f)(a, 3))
