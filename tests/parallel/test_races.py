"""The four outcomes of the race check, on programs as users write them."""

import copy
import math
import warnings
from dataclasses import astuple, dataclass, is_dataclass

import numpy as np
import pytest

import retrograd as rg
from retrograd import RaceError, SerialLoopWarning, prange


@dataclass
class State:
    old: np.ndarray
    new: np.ndarray
    total: float = 0.0


def ramp(*shape):
    return np.arange(1.0, 1 + math.prod(shape)).reshape(shape) % 11


def ints(*values):
    return np.array(values, dtype=np.int64)


def assert_like_python(function, make):
    """`make` gives the arguments afresh, so that any overlap among them survives."""
    expected, actual = make(), make()
    np.testing.assert_equal(rg.jit(function)(*actual), function(*expected))
    for got, wanted in zip(actual, expected):
        np.testing.assert_equal(*(astuple(x) if is_dataclass(x) else x for x in (got, wanted)))


def cases(table):
    return pytest.mark.parametrize("function", table, ids=lambda function: function.__name__)


INDEPENDENT, RACING, UNDECIDED = {}, {}, {}


def listed(table, *args):
    def register(function):
        table[function] = lambda: copy.deepcopy(args)
        return function

    return register


# Independent


@listed(INDEPENDENT, ramp(12), 3)
def swapped_buffers(u, steps):
    v = np.zeros_like(u)
    for _ in range(steps):
        for i in prange(1, len(u) - 1):
            v[i] = u[i - 1] + u[i + 1]
        u, v = v, u
    return u


@listed(INDEPENDENT, ramp(12))
def red_black(a):
    for colour in range(2):
        for i in prange(1 + colour, len(a) - 1, 2):
            a[i] = a[i - 1] + a[i + 1]


@listed(INDEPENDENT, ramp(13))
def reverse_in_place(a):
    for i in prange(len(a) // 2):
        a[i], a[-1 - i] = a[-1 - i], a[i]


@listed(INDEPENDENT, ramp(6, 6))
def transpose_in_place(a):
    for i in prange(len(a)):
        for j in prange(i):
            a[i, j], a[j, i] = a[j, i], a[i, j]


@listed(INDEPENDENT, ramp(6, 6))
def elimination(a):
    for k in range(len(a)):
        for i in prange(k + 1, len(a)):
            for j in range(k + 1, len(a)):
                a[i, j] -= a[i, k] * a[k, j]


@listed(INDEPENDENT, ramp(35), 5, 7)
def flat_rows(a, rows, columns):
    for i in prange(rows):
        for j in prange(columns):
            a[i * columns + j] = i - j


@listed(INDEPENDENT, ramp(36))
def slices(a):
    for i in prange(len(a) // 6):
        block = a[6 * i : 6 * i + 6]
        for j in range(1, len(block)):
            block[j] += block[j - 1]


@listed(INDEPENDENT, ramp(40))
def counters_and_early_exits(a):
    for i in prange(5):
        k = 8 * i
        while k < 8 * i + 4 and a[k] > 0:
            a[k] += 1
            k += 1
        for j in range(4, 8):
            if a[8 * i + j] > 9:
                break
            a[8 * i + j] = j


@listed(INDEPENDENT, ramp(16))
def tree_reduction(a):
    half = len(a) // 2
    while half > 0:
        for i in prange(half):
            a[i] += a[i + half]
        half //= 2


@listed(INDEPENDENT, ramp(16))
def butterfly(a):
    for i in prange(len(a)):
        if i & 4 == 0:
            a[i], a[i ^ 4] = a[i] + a[i ^ 4], a[i] - a[i ^ 4]


@listed(INDEPENDENT, ramp(8), ints(0, 2, 2, 1, 0, 0, -1, 2), np.zeros(3))
def histogram(x, index, out):
    for i in prange(len(x)):
        out[index[i]] += x[i]


@listed(INDEPENDENT, ramp(9))
def reductions(x):
    total, product, low, high, count = 0.0, 1.0, math.inf, -math.inf, 0
    for i in prange(len(x)):
        total = total - x[i]
        product *= x[i]
        low, high = min(low, x[i]), max(high, x[i])
        if x[i] > 3:
            count += 1
    return total, product, low, high, count, i


@listed(INDEPENDENT, State(ramp(8), ramp(8)))
def fields(state):
    for i in prange(1, len(state.old)):
        state.new[i] = state.old[i - 1]
        state.total += state.old[i]


@listed(INDEPENDENT, ramp(8), ramp(8))
def chosen_array(a, b):
    for i in prange(len(a)):
        target = a if i % 2 else b
        target[i] = i


@listed(INDEPENDENT, ramp(7, 6))
def scratch_swapped_inside(a):
    for i in prange(len(a)):
        u, v = a[i], np.zeros(a.shape[1])
        for _ in range(a.shape[1]):
            for j in range(len(u)):
                v[j] = u[j - 1]
            u, v = v, u


def running_sum(row, j):
    if j > 0:
        running_sum(row, j - 1)
        row[j] += row[j - 1]


@listed(INDEPENDENT, ramp(6, 5))
def recursion_on_own_row(a):
    for i in prange(len(a)):
        running_sum(a[i], a.shape[1] - 1)


@listed(INDEPENDENT, ramp(9), ints(2, 7))
def loaded_bounds(a, bounds):
    for i in prange(bounds[0], bounds[1]):
        a[i] = 2 * a[i] + 1


@listed(INDEPENDENT, ramp(5), ints(4, 2, 0, 1, 3), np.zeros(5))
def promised_scatter(x, index, out):
    for i in prange(len(x), independent=True):
        out[index[i]] = x[i]


@cases(INDEPENDENT)
def test_independent_loops_run_in_parallel(function, eager, watched):
    assert_like_python(function, INDEPENDENT[function])
    assert watched.widest > 1


@cases(INDEPENDENT)
def test_independent_loops_on_real_threads(function, eager):
    assert_like_python(function, INDEPENDENT[function])


# Racing


@listed(RACING, ramp(8))
def scan(a):
    for i in prange(1, len(a)):
        a[i] = a[i - 1] + 1


@listed(RACING, ramp(8))
def promised_scan(a):
    for i in prange(1, len(a), independent=True):
        a[i] = a[i - 1] + 1


@listed(RACING, ramp(8))
def one_element(a):
    for i in prange(len(a)):
        a[0] = i


@listed(RACING, ramp(8))
def through_a_view(a):
    shifted = a[1:]
    for i in prange(len(shifted)):
        shifted[i] = a[i]


@listed(RACING, ramp(8))
def negative_index(a):
    for i in prange(-1, len(a)):
        a[i] = i


@listed(RACING, ramp(6, 6))
def inner_level(a):
    for i in prange(len(a)):
        for j in prange(1, a.shape[1]):
            a[i, j] = a[i, j - 1]


@listed(RACING, ramp(8))
def shared_scratch(a):
    scratch = np.zeros(len(a))
    for i in prange(len(a)):
        for j in range(len(a)):
            scratch[j] = a[i] * j
        a[i] = scratch[i]


@listed(RACING, ramp(8), np.zeros(1))
def sum_that_is_read(a, total):
    for i in prange(len(a)):
        total[0] += a[i]
        a[i] = total[0]


@listed(RACING, ramp(8), np.zeros(1))
def two_operators(a, total):
    for i in prange(len(a)):
        total[0] += a[i]
        total[0] *= 2


@listed(RACING, ramp(8))
def recurrence(a):
    level = 0.0
    for i in prange(len(a)):
        level = 0.5 * level + a[i]
    return level


@listed(RACING, ramp(8))
def overwritten_variable(a):
    last = 0.0
    for i in prange(len(a)):
        if i % 2 == 0:
            last = a[i]
    return last


@listed(RACING, State(ramp(8), ramp(8)))
def overwritten_field(state):
    for i in prange(len(state.old)):
        state.total = state.old[i]


@listed(RACING, ramp(8), 3)
def swapped_and_racing(u, steps):
    v = np.zeros_like(u)
    for _ in range(steps):
        for i in prange(1, len(u)):
            v[i] = v[i - 1] + u[i]
        u, v = v, u
    return u


@listed(RACING, ramp(8), ramp(8), 3)
def swapped_arguments(u, v, steps):
    for _ in range(steps):
        for i in prange(1, len(u)):
            v[i] = v[i - 1] + u[i]
        u, v = v, u


@listed(RACING, ramp(300))
def narrow_index(a):
    for i in prange(len(a)):
        a[np.int64(i).astype(np.uint8)] = i


@cases(RACING)
def test_conflicts_are_errors(function):
    with pytest.raises(RaceError, match=r"iterations -?\d+ and \d+"):
        rg.jit(function)(*RACING[function]())


def test_the_error_names_iterations_element_and_lines():
    def shift(a):
        for i in prange(5, 7):
            before = a[i - 1]
            a[i] = before

    with pytest.raises(RaceError) as error:
        rg.jit(shift)(ramp(8))
    first = shift.__code__.co_firstlineno
    message = str(error.value)
    assert "iteration 5 writes a[5], which iteration 6 reads" in message
    assert f"line {first + 2}\n    before = a[i - 1]" in message
    assert f"line {first + 3}\n    a[i] = before" in message
    assert "Hint:" in message


# Decided at the call


def shift_by(a, k, n):
    for i in prange(n):
        a[i + k] = a[i] + 1


def test_scalar_arguments_decide():
    compiled = rg.jit(shift_by)
    for k, races in [(0, False), (3, True), (4, False), (-1, True), (-4, False), (3, True)]:
        actual, expected = ramp(10), ramp(10)
        if races:
            with pytest.raises(RaceError):
                compiled(actual, k, 4)
        else:
            compiled(actual, k, 4)
            shift_by(expected, k, 4)
        np.testing.assert_equal(actual, expected)


def double_into(source, target):
    for i in prange(len(target)):
        target[i] = 2 * source[i]


@pytest.mark.parametrize(
    ("source", "target", "races"),
    [
        (np.s_[:], np.s_[:], False),
        (np.s_[::2], np.s_[1::2], False),
        (np.s_[:6], np.s_[6:], False),
        (np.s_[:-1], np.s_[1:], True),
        (np.s_[::-1], np.s_[:], True),
    ],
)
def test_overlapping_arguments_decide(source, target, races):
    def make():
        a = ramp(12)
        return a[source], a[target]

    if races:
        with pytest.raises(RaceError):
            rg.jit(double_into)(*make())
    else:
        assert_like_python(double_into, make)


# Serial


@listed(UNDECIDED, ramp(5), ints(1, 1, 0, 3, 1), np.zeros(5))
def scatter(x, index, out):
    for i in prange(len(x)):
        out[index[i]] = x[i]


@listed(UNDECIDED, ramp(8), np.zeros(1))
def guarded_by_contents(x, out):
    for i in prange(len(x)):
        if x[i] > 3:
            out[0] = i


@listed(UNDECIDED, ramp(8), ints(0, 3, 5, 8))
def segments(x, starts):
    for i in prange(len(starts) - 1):
        for j in range(starts[i], starts[i + 1]):
            x[j] = i


@listed(UNDECIDED, ramp(14))
def position_of_largest(x):
    best, where = -math.inf, -1
    for i in prange(len(x)):
        if x[i] > best:
            best, where = x[i], i
    return where


@listed(UNDECIDED, ramp(8))
def flag(x):
    found = False
    for i in prange(len(x)):
        if x[i] > 7:
            found = True
    return found


@listed(UNDECIDED, ramp(41))
def one_step_too_far(a):
    for i in prange(5):
        k = 8 * i
        while k <= 8 * i + 8 and a[k] >= 0:
            a[k] = 2 * a[k] + i
            k += 1


@listed(UNDECIDED, ramp(8), ints(-3, 8))
def loaded_negative_start(a, bounds):
    for i in prange(bounds[0], bounds[1]):
        a[i] = 2 * a[i] + 1


@listed(UNDECIDED, ramp(8), ints(1))
def array_chosen_by_contents(a, flag):
    source = a if flag[0] else a.copy()
    for i in prange(1, len(a)):
        a[i] = source[i - 1] + 1


@cases(UNDECIDED)
def test_undecided_loops_run_serially_with_a_warning(function, eager):
    with pytest.warns(SerialLoopWarning, match=r"line \d+\n +for i in prange"):
        assert_like_python(function, UNDECIDED[function])


def test_a_test_at_run_time_that_passes_is_silent(eager):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert_like_python(array_chosen_by_contents, lambda: (ramp(8), ints(0)))


def test_a_sum_into_a_narrower_array_is_no_race(eager):
    def deposit(x, out):
        for i in prange(len(x)):
            out[i % 2] += x[i]

    assert_like_python(deposit, lambda: (ramp(9) / 7, np.zeros(2, np.float32)))


def extremes(x, out):
    skipping = restarting = out[0]
    for i in prange(len(x)):
        skipping = max(skipping, x[i])
    for i in prange(len(x)):
        restarting = max(x[i], restarting)
    for i in prange(len(x)):
        out[0] = min(out[0], x[i])
    for i in prange(len(x)):
        out[1] = min(x[i], out[1])
    return skipping, restarting


@pytest.mark.parametrize("start", [5.0, math.nan])
@pytest.mark.parametrize("position", [0, 5, 6, 11])
def test_nans_in_min_and_max_follow_python(start, position, eager):
    x = np.where(np.arange(12) == position, math.nan, ramp(12))
    assert_like_python(extremes, lambda: (x, np.full(2, start)))


def test_a_sum_that_a_closure_shares_is_no_race_within_an_outer_loop():
    def f(x, steps):
        total = 0.0

        def halve():
            nonlocal total
            total *= 0.5

        for _ in range(steps):
            for i in rg.prange(len(x)):
                total += x[i]
            halve()
        return total

    assert rg.jit(f)(np.ones(8), 2) == f(np.ones(8), 2)


def guarded_shift(a, k):
    if 0 <= k < 4:
        for i in rg.prange(8):
            a[i << k] = 1.0


def tree_sum(a, levels):
    assert levels <= 6
    for level in range(levels):
        for i in rg.prange(len(a) >> (level + 1)):
            a[i << (level + 1)] += a[(i << (level + 1)) + (1 << level)]


@pytest.mark.parametrize(("f", "count"), [(guarded_shift, 2), (tree_sum, 6)])
def test_a_guard_bounds_the_count_of_a_shift(f, count):
    got, want = np.arange(64.0), np.arange(64.0)
    rg.jit(f)(got, count), f(want, count)
    np.testing.assert_array_equal(got, want)
    assert any("proved independent" in loop.reason for loop in rg.explain(f, got, count).loops)
