"""The simulator reports each kind of race and misuse, and nothing once it is fixed."""

import itertools

import numpy as np
import pytest
from device_code import alloc_in, among, atomic, barrier, flag, kernel, on_line
from machine_code import VECTOR

from retrograd import RaceError
from retrograd.backends.cuda.simulator.barriers import SynchronisationError
from retrograd.backends.cuda.simulator.machine import ADDRESS, BYTES, ROUND, SITE, THREAD
from retrograd.backends.cuda.simulator.races import distinct, find_race
from retrograd.ir import ops
from retrograd.ir.nodes import const
from retrograd.ir.types import BOOL, F64, Array, Scalar

ONE = const(1.0, F64)
SET, WAIT = ops.FLAG_SET, ops.FLAG_WAIT
ACCESSES = {
    "read": lambda b, memory, index: b.load(memory, [index]),
    "write": lambda b, memory, index: b.store(memory, ONE, [index]),
    "add": lambda b, memory, index: b.accumulate(memory, ONE, [index]),
    "atomic add": lambda b, memory, index: atomic(b, memory, ONE, index),
    "atomic max": lambda b, memory, index: atomic(b, memory, ONE, index, "max"),
}
PAIRS = list(itertools.product(ACCESSES, repeat=2))


@pytest.fixture
def seeds(monkeypatch):
    def each(count=4):
        for seed in range(count):
            monkeypatch.setenv("RETROGRAD_SIM_SEED", str(seed))
            yield seed

    return each


def commute(first, second):
    return first == second and first not in ("write", "add")


def assert_race_unless(is_safe, run, pattern):
    if is_safe:
        run()
        return
    with pytest.raises(RaceError, match=pattern) as raised:
        run()
    assert "line 10" in str(raised.value)
    assert "line 20" in str(raised.value)


@pytest.mark.parametrize("space", ["shared", "global"])
@pytest.mark.parametrize(("first", "second"), PAIRS)
def test_two_threads_race_unless_they_commute_or_a_barrier_parts_them(first, second, space):
    def body(b, block, t, x, parted):
        memory = x if space == "global" else alloc_in(b, "shared", 64)
        ACCESSES[first](on_line(b, 10), memory, t)
        b.if_else(parted, lambda: barrier(b))
        ACCESSES[second](on_line(b, 20), memory, b.emit(ops.XOR, t, 1))  # in the same warp

    run = kernel([VECTOR, BOOL], body).function("main")
    run(np.zeros(64), True)
    pattern = f"in block 0, thread .* {space} memory"
    assert_race_unless(commute(first, second), lambda: run(np.zeros(64), False), pattern)


@pytest.mark.parametrize(
    ("first", "second"), [("read", "write"), ("write", "write"), *PAIRS[15:19]]
)
def test_no_barrier_orders_two_blocks(first, second):
    def body(b, block, t, x):
        among(b, block, 0, 1, lambda: ACCESSES[first](on_line(b, 10), x, t))
        barrier(b)
        among(b, block, 2, 3, lambda: ACCESSES[second](on_line(b, 20), x, t))

    run = kernel([VECTOR], body, blocks=3).function("main")
    assert_race_unless(commute(first, second), lambda: run(np.zeros(64)), "^block .* that block")


def test_arguments_that_overlap_in_part_of_an_element_race():
    def body(b, block, t, x, bytes):
        among(b, t, 0, 1, lambda: on_line(b, 10).store(x, ONE, [0]))
        among(b, t, 1, 2, lambda: on_line(b, 20).load(bytes, [0]))

    run = kernel([VECTOR, Array(Scalar("u", 8), (None,))], body).function("main")
    x = np.zeros(2)
    for start in (7, 8):
        assert_race_unless(start == 8, lambda s=start: run(x, x.view(np.uint8)[s:]), "global")


def test_a_race_is_found_across_several_fills_of_the_log():
    def body(b, block, t, x):
        among(b, t, 0, 1, lambda: on_line(b, 10).store(x, ONE, [0]))
        b.for_loop(3000, (), lambda k: on_line(b, 15).load(x, [b.add(k, 1)]) and ())
        among(b, t, 63, 64, lambda: on_line(b, 20).load(x, [0]))

    run = kernel([VECTOR], body).function("main")
    assert_race_unless(False, lambda: run(np.zeros(3001)), "global")


def test_the_detector_agrees_with_comparing_every_pair():
    rng, classes, verdicts = np.random.default_rng(0), np.array([0, 1, 1, 2, 3]), set()
    for _ in range(500):
        count = rng.integers(1, 9)
        log = rng.integers([0, 1, 0, 0, 0], [40, 9, 5, 3, 3], (count, 5))

        def precedes(first, second):  # the whole block meets after round 0
            return (first[..., ROUND] == 0) & (second[..., ROUND] > 0)

        def conflict(a, b):
            overlap = max(a[ADDRESS], b[ADDRESS]) < min(x[ADDRESS] + x[BYTES] for x in (a, b))
            commute = classes[a[SITE]] == classes[b[SITE]] != 0
            ordered = a[THREAD] == b[THREAD] or precedes(a, b) or precedes(b, a)
            return overlap and not commute and not ordered

        race = find_race(distinct(log), classes, precedes)
        assert bool(race) == any(conflict(*pair) for pair in itertools.combinations(log, 2)), log
        assert not race or conflict(*race)
        verdicts.add(bool(race))
    assert verdicts == {False, True}


def ring(missing=None):
    """A producer and a consumer, with a "full" and a "free" flag for each of two slots."""

    def body(b, block, t, x, out):
        slots, steps = alloc_in(b, "shared", 64), b.dim(out, 0)

        def signal(name, code, id):
            if name != missing:
                flag(b, code, id)

        def produce(k):
            slot = b.emit(ops.MOD, k, 2)
            signal("wait free", WAIT, b.add(slot, 3))
            b.store(slots, b.load(x, [b.add(b.mul(k, 32), t)]), [b.add(b.mul(slot, 32), t)])
            signal("set full", SET, b.add(slot, 1))

        def consume(k):
            slot = b.emit(ops.MOD, k, 2)
            signal("wait full", WAIT, b.add(slot, 1))
            atomic(b, out, b.load(slots, [b.add(b.mul(slot, 32), b.sub(63, t))]), k)
            signal("set free", SET, b.add(slot, 3))

        among(b, t, 32, 64, lambda: [signal("prime", SET, id) for id in (3, 4)])
        among(b, t, 0, 32, lambda: b.for_loop(steps, (), produce))
        among(b, t, 32, 64, lambda: b.for_loop(steps, (), consume))
        among(b, t, 0, 32, lambda: [signal("drain", WAIT, id) for id in (3, 4)])

    return kernel([VECTOR, VECTOR], body)


def test_a_ring_passes_its_values_in_every_schedule(seeds):
    run = ring().function("main")
    for _, steps in itertools.product(seeds(8), (0, 1, 2, 7)):
        x, out = np.arange(32.0 * steps), np.zeros(steps)
        run(x, out)
        np.testing.assert_array_equal(out, x.reshape(steps, 32).sum(axis=1))


@pytest.mark.parametrize(
    "missing", ["prime", "wait free", "set full", "wait full", "set free", "drain"]
)
def test_a_ring_needs_each_of_its_flags(missing, seeds):
    run = ring(missing).function("main")
    for _ in seeds():
        with pytest.raises((RaceError, SynchronisationError)):
            run(np.ones(7 * 32), np.zeros(7))


def warps(*scripts):
    """Each warp follows its script of accesses to one row, barriers, and (op, id[, threads])."""

    def body(b, block, t, x):
        def follow(script, line):
            for step in script:
                if step in ACCESSES:
                    ACCESSES[step](on_line(b, line), x, b.emit(ops.MOD, t, 32))
                elif step == "barrier":
                    barrier(on_line(b, line))
                else:
                    flag(on_line(b, line), *step)

        for k, script in enumerate(scripts):
            among(b, t, 32 * k, 32 * k + 32, lambda s=script, k=k: follow(s, 10 * k + 10))

    run = kernel([VECTOR], body, width=32 * len(scripts)).function("main")
    return lambda: run(np.zeros(32))


@pytest.mark.parametrize(
    ("is_safe", "scripts"),
    [
        (True, (["write", (SET, 1)], [(WAIT, 1), "read"])),
        (False, ([(SET, 1), "write"], [(WAIT, 1), "read"])),
        (False, (["write", (SET, 1)], ["read", (WAIT, 1)])),
        (False, ([(SET, 1), "read"], ["write", (WAIT, 1)])),  # a set waits for nothing
        (True, (["write", (SET, 1)], [(WAIT, 2), "read"], [(WAIT, 1), (SET, 2)])),
        (False, (["write", (SET, 1)], [(WAIT, 2), "read"], [(SET, 2), (WAIT, 1)])),
        # The write follows one reader and not the other.
        (False, (["read"], [(WAIT, 1), "write"], ["read", (SET, 1)])),
        (True, (["read", (SET, 1, 96)], [(WAIT, 1, 96), "write"], ["read", (SET, 1, 96)])),
    ],
)
def test_a_flag_orders_only_what_precedes_its_set_and_follows_its_wait(is_safe, scripts, seeds):
    run = warps(*scripts)
    for _ in seeds(8):
        assert_race_unless(is_safe, run, "nothing orders")


@pytest.mark.parametrize(
    ("message", "scripts"),
    [
        ("deadlock.* flag 1", ([(WAIT, 1)], [])),
        ("(?s)deadlock.*line [12]0.*line [12]0", ([(WAIT, 1), (SET, 2)], [(WAIT, 2), (SET, 1)])),
        ("deadlock.* a barrier", (["barrier"], [])),
        ("different barriers", (["barrier"], ["barrier"])),
        ("never waited for", ([(SET, 1)], [])),
        ("none waits", ([(SET, 1)], [(SET, 1)])),
        ("used again", ([(SET, 1), (SET, 1)], [(WAIT, 1), (WAIT, 1)])),
        ("at once", ([(SET, 1, 96)], [(WAIT, 1, 64)], [])),
        ("ids run from 1 to 15", ([(SET, 16)], [(WAIT, 16)])),
        ("counts 48 threads", ([(SET, 1, 48)], [(WAIT, 1, 48)])),
    ],
)
def test_misused_barriers_are_reported_in_every_schedule(message, scripts, seeds):
    run = warps(*scripts)
    for _ in seeds(8):
        with pytest.raises(SynchronisationError, match=message):
            run()


def test_a_barrier_that_splits_a_warp_is_reported():
    run = kernel([], lambda b, block, t: among(b, t, 0, 40, lambda: barrier(b))).function("main")
    with pytest.raises(SynchronisationError, match="warp 1 do not all reach"):
        run()
