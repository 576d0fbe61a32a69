"""Repeated calls skip the dispatcher, and still behave just as first calls do."""

import copy
import gc
import inspect
import itertools
import math
import pickle
import sys
import weakref

import numpy as np
import pytest

import retrograd as rg
from retrograd.dispatch.dispatcher import Dispatcher

SCALE = 2.0
TABLE = np.arange(3.0)


@pytest.fixture
def prepared(monkeypatch):
    """Grows by one for each call that takes the long way."""
    calls, prepare = [], Dispatcher.prepare
    monkeypatch.setattr(Dispatcher, "prepare", lambda *args: calls.append(1) or prepare(*args))
    return calls


@pytest.fixture
def warm(prepared):
    def warm(compiled, *args):
        for _ in range(3):
            prepared.clear()
            compiled(*args)
        assert not prepared
        return compiled

    return warm


def assert_same(found, expected):
    assert type(found) is type(expected)
    if isinstance(expected, tuple):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    else:
        np.testing.assert_array_equal(found, expected, strict=True)


def weighted(x):
    s = 0.0
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            s += (3 * i + j + 1) * x[i, j]
    return s


def shift(out, x):
    for i in range(1, len(x)):
        out[i] = x[i - 1] + 1


def double(a):
    return a + a


def matrices():
    whole = np.arange(48.0).reshape(6, 8)
    split = np.zeros((6, 5), "f8,i4")["f0"]
    split[...] = whole[:, :5]
    unaligned = np.zeros(385, np.uint8)[1:].view(float).reshape(6, 8)
    unaligned[...] = whole
    return [
        *(whole, whole[:, :3].copy(), whole[:, :2].copy(), whole[:0], whole.astype(np.int64)),
        *(whole[::2], whole[::-1], whole[:, ::2], whole.T, np.broadcast_to(whole[0], (3, 8))),
        *(whole.astype(">f8"), pickle.loads(pickle.dumps(whole)), split, unaligned),
    ]


def test_a_shortcut_passes_only_arrays_of_its_own_kind():
    arrays = matrices()
    for earlier, later in itertools.product(arrays, repeat=2):
        compiled = rg.jit(weighted)
        compiled(earlier), compiled(earlier)
        assert compiled(later) == weighted(later)


def test_other_ranks_and_subclasses_are_still_refused(warm):
    compiled = warm(rg.jit(weighted), np.ones((2, 2)))
    with pytest.raises(rg.CompileError):
        compiled(np.ones(2))
    with pytest.raises(TypeError, match="MaskedArray"):
        compiled(np.ma.ones((2, 2)))


def test_each_kind_of_number_keeps_its_type(warm):
    numbers = [1.5, 3, True, np.float32(1.5), np.float64(2.5), np.int8(3)]
    compiled = rg.jit(double)
    for number in numbers:
        warm(compiled, number)
    for number in numbers:
        assert_same(compiled(number), double(number))
    with pytest.raises(OverflowError, match="64 bits"):
        compiled(2**63)


def test_other_ways_to_call_still_work(warm):
    def scaled(a, by=2.0):
        return a * by

    compiled = warm(rg.jit(scaled), 1.0, 3.0)
    assert [compiled(5.0), compiled(5.0, by=4.0), compiled(by=1.0, a=2.0)] == [10, 20, 2]
    for args, keywords in (((1.0, 2.0, 3.0), {}), ((1.0, 2.0), {"by": 1.0})):
        with pytest.raises(TypeError):
            compiled(*args, **keywords)
    assert inspect.getfullargspec(compiled).args == ["a", "by"]


def test_objects_known_in_full_are_told_apart(warm):
    def apply(f, unused, a):
        return f(a)

    compiled = warm(rg.jit(apply), math.floor, None, 1.5)
    assert [compiled(f, None, 1.5) for f in (math.floor, double, math.ceil)] == [1, 3, 2]


@pytest.mark.parametrize("step", [1, 2, -1])
def test_overlap_is_noticed(warm, step):
    compiled = warm(rg.jit(shift), np.zeros(128)[::step][:40], np.zeros(128)[::step][:40])
    for first, second in ((0, 0), (1, 0), (0, 1), (0, 39), (39, 0), (40, 0)):
        ours, theirs = np.arange(200.0)[::step], np.arange(200.0)[::step]
        compiled(ours[first:][:40], ours[second:][:40])
        shift(theirs[first:][:40], theirs[second:][:40])
        assert_same(ours, theirs)


def test_writes_are_still_refused(warm):
    compiled = warm(rg.jit(shift), np.zeros(4), np.zeros(4))
    warm(compiled, np.zeros(8)[::2], np.zeros(4))
    locked = np.zeros(4)
    locked.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        compiled(locked, np.zeros(4))
    with pytest.raises(ValueError, match="overlap"):
        compiled(np.lib.stride_tricks.as_strided(np.zeros(1), (4,), (0,)), np.zeros(4))


def test_changed_globals_and_helpers_are_noticed(warm, monkeypatch):
    def looked_up(i):
        return double(SCALE * TABLE[i])

    compiled, module = warm(rg.jit(looked_up), 1), globals()
    changes = [("SCALE", 5.0), ("TABLE", np.ones(2)), ("TABLE", np.arange(4)), ("double", abs)]
    for name, value in changes:
        monkeypatch.setitem(module, name, value)
        assert_same(compiled(1), looked_up(1))
        warm(compiled, 1)
    TABLE[1] = 7
    assert compiled(1) == 35


def test_a_race_that_depends_on_values_is_decided_again(warm):
    def move(x, by):
        for i in rg.prange(len(x) - by):
            x[i + by] = x[i]

    compiled = warm(rg.jit(move), np.zeros(8), 4)
    for length, by in ((8, 3), (9, 4)):
        with pytest.raises(rg.RaceError):
            compiled(np.zeros(length), by)


def test_every_call_warns_of_a_serial_loop():
    def scatter(x, at):
        for i in rg.prange(len(at)):
            x[at[i]] = i

    compiled = rg.jit(scatter)
    for _ in range(4):
        with pytest.warns(rg.SerialLoopWarning):
            compiled(np.zeros(3), np.arange(3))


def test_results_and_errors_are_those_of_a_first_call(warm):
    def several(x, i):
        return x, (x[i], 2 * i, None), x[1:].copy()

    x = np.arange(3.0)
    compiled = warm(rg.jit(several), x, 1)
    assert_same(compiled(x, 2), several(x, 2))
    assert compiled(x, 2)[0] is x
    with pytest.raises(IndexError, match=r"x\[i\]"):
        compiled(x, 3)


def loss(x, a, n):
    return a * x[0] * x[n]


def with_aux(x, a, n):
    return loss(x, a, n), (n, x[0])


def in_place(x, a, n):
    x[0] *= a
    return x[0] * x[n]


@pytest.mark.parametrize(
    "make",
    [
        lambda: rg.grad(loss),
        lambda: rg.value_and_grad(loss, (1, 0)),
        lambda: rg.grad(with_aux, (0, 1), has_aux=True),
        lambda: rg.value_and_grad(with_aux, 1, has_aux=True),
        lambda: rg.value_and_grad(in_place, (0, 1)),
        lambda: rg.jacobian(loss),
    ],
)
def test_derivatives_are_those_of_a_first_call(warm, make):
    compiled = warm(make(), np.ones(3), np.float32(2), 1)
    ours = np.arange(2.0, 7.0), np.float32(3), 4
    theirs = copy.deepcopy(ours)
    assert_same(compiled(*ours), make()(*theirs))
    assert_same(ours, theirs)


def test_a_gradient_that_outgrows_its_budget_still_checkpoints(warm):
    def iterate(a, steps):
        for _ in range(steps):
            a = math.sin(a) * a + 0.5
        return a

    compiled = warm(rg.grad(iterate, memory=4000), 0.3, 10)
    for steps in (5000, 5000, 10):
        assert compiled(0.3, steps) == pytest.approx(rg.grad(iterate)(0.3, steps), rel=1e-9, abs=0)


def test_nothing_is_kept_or_leaked(warm):
    x = np.ones((2, 2))
    references = sys.getrefcount(x)
    compiled = warm(rg.jit(weighted), x)
    gradient, other = warm(rg.grad(weighted), x), np.ones((2, 3))
    for _ in range(5):
        compiled(x), gradient(x), compiled(other), compiled(x)
    assert sys.getrefcount(x) == references
    gone = weakref.ref(compiled)
    del compiled
    gc.collect()
    assert gone() is None
