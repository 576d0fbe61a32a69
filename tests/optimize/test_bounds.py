"""Both bounds passes against the interpreter: the same results, errors and memory, less work."""

from collections import Counter

import pytest
from fuzzing.ir import nests
from fuzzing.ir.nests import Writer, run

from retrograd.ir import interpreter, ops
from retrograd.ir.nodes import const
from retrograd.ir.types import I64
from retrograd.optimize.bounds import hoist_checks, remove_proved_checks
from retrograd.optimize.dead_code import remove_dead_code


def written(kernel):
    w = Writer()
    kernel(w)
    return w.program()


def count(program, code):
    return sum(op.code is code for op in program.walk())


def size(program):
    return sum(1 for _ in program.walk())


@pytest.fixture
def executed(monkeypatch):
    """How often the interpreter runs each op, and each loop that is a fallback."""
    counts, step = Counter(), interpreter._Frame.step

    def counting(frame, op, args):
        counts["fallback" if op.code is ops.FOR and op.attr.fallback else op.code] += 1
        return step(frame, op, args)

    monkeypatch.setattr(interpreter._Frame, "step", counting)
    return counts


@pytest.mark.heavy
@pytest.mark.parametrize("first", range(0, 160, 40))
def test_random_nests_keep_their_results_errors_and_memory(first):
    for seed in range(first, first + 40):
        nests.judge(nests.draw(seed))


def over(body, start=0, short=0):
    """A kernel with one loop over `x`, which may stop short of its end."""
    return lambda w: w.range(start, w.sub(w.size, short), lambda i: body(w, i))


def kernels(array):
    """Kernels whose indices into `array(w)` are in range if it is as long as `x`."""

    def bump(w, *indices):
        for index in indices:
            w.bump(array(w), index)

    def guarded(test, index):
        return over(lambda w, i: w.if_else(test(w, i), lambda: bump(w, index(w, i))))

    return {
        "stencil": over(lambda w, i: bump(w, w.sub(i, 1), i, w.add(i, 1)), 1, 1),
        "reversed": over(lambda w, i: bump(w, w.sub(w.sub(w.size, 1), i))),
        "lower": over(lambda w, i: w.range(0, i, lambda j: bump(w, j, w.sub(i, 1)))),
        "upper": over(lambda w, i: w.range(w.add(i, 1), w.size, lambda j: bump(w, j))),
        "stepped": over(lambda w, i: w.range(i, w.size, lambda j: bump(w, j), 3)),
        "guarded": guarded(lambda w, i: w.lt(0, i), lambda w, i: w.sub(i, 1)),
        "unequal": guarded(lambda w, i: w.ne(i, 0), lambda w, i: w.sub(i, 1)),
        "guarded above": guarded(lambda w, i: w.lt(w.add(i, 1), w.size), lambda w, i: w.add(i, 1)),
        "clamped": over(lambda w, i: bump(w, w.min(w.max(w.add(i, w.k), 0), w.sub(w.size, 1)))),
        "modulo": over(lambda w, i: bump(w, w.mod(w.add(i, w.k), w.size))),
        "halved": over(lambda w, i: bump(w, w.floordiv(i, 2))),
    }


@pytest.mark.parametrize("name", kernels(None))
def test_indices_bounded_by_their_own_array_need_no_check_or_wrap(name):
    program = remove_dead_code(remove_proved_checks(written(kernels(lambda w: w.x)[name])))
    assert count(program, ops.CHECK_INDEX) == count(program, ops.WRAP) == 0


def test_a_proof_does_not_ignore_overflow():
    def kernel(w):
        after = w.add(w.k, 1)  # negative when k is the largest integer
        w.if_else(w.and_(w.le(0, w.k), w.lt(after, w.size)), lambda: w.bump(w.x, after))

    assert "IndexError" in run(remove_proved_checks(written(kernel)), 4, 0, [], 0, 2**63 - 1)[0]


def test_a_passed_check_of_shapes_is_used():
    def kernel(w):
        w.check(w.eq(w.size, w.dim(w.y, 0)), ValueError, "shapes differ")
        w.check(w.le(w.size, w.dim(w.y, 0)), ValueError, "implied")
        w.range(0, w.size, lambda i: w.bump(w.y, i))

    program = remove_proved_checks(written(kernel))
    assert (count(program, ops.CHECK), count(program, ops.CHECK_INDEX)) == (1, 0)


def flat(w):
    def row(i):
        w.range(0, w.k, lambda j: w.bump(w.y, w.add(w.mul(i, w.k), j)))

    w.range(0, w.n, row)


def never_reached(w, i):
    w.range(0, w.sub(w.n, 4), lambda j: w.bump(w.y, w.add(i, 100)))
    w.if_else(w.lt(w.k, 0), lambda: w.bump(w.y, w.add(i, 200)))


WITHOUT_WRAPS = {**kernels(lambda w: w.y), "flat": flat, "never reached": over(never_reached)}
WITH_WRAPS = {
    "periodic": over(lambda w, i: w.bump(w.y, w.sub(i, 1))),
    "shifted": over(lambda w, i: w.bump(w.y, w.sub(i, w.k))),
    "from the end": over(lambda w, i: [w.bump(w.y, at) for at in (const(-1), w.sub(-1, i))]),
}


@pytest.mark.parametrize("name", WITHOUT_WRAPS | WITH_WRAPS)
def test_an_ordinary_run_takes_the_unchecked_copy(name, executed):
    original = written((WITHOUT_WRAPS | WITH_WRAPS)[name])
    program, args = remove_dead_code(hoist_checks(original)), (12, 12, [], 4, 3)
    expected = run(original, *args)
    executed.clear()
    assert run(program, *args) == expected and expected[0] == ()
    assert executed[ops.CHECK_INDEX] == executed["fallback"] == 0
    assert name in WITH_WRAPS or executed[ops.WRAP] == 0
    assert count(program, ops.FOR) == 2 * count(original, ops.FOR)
    assert sum(op.code is ops.FOR and op.attr.fallback for op in program.walk()) == count(
        original, ops.FOR
    )


@pytest.mark.parametrize("k", [2**62, -(2**62), 2**63 - 1, (2**64 + 2) // 3])
def test_the_entry_test_does_not_overflow(k):
    original = written(lambda w: w.range(0, w.n, lambda i: w.bump(w.y, w.mul(i, w.k))))
    for n in (4, 5):
        assert run(hoist_checks(original), 0, 9, [], n, k) == run(original, 0, 9, [], n, k)


def test_a_launch_is_versioned_inside_and_a_periodic_first_chunk_stays_fast(executed):
    def kernel(w):
        def chunk(c):
            w.range(w.mul(c, 4), w.mul(w.add(c, 1), 4), lambda i: w.bump(w.y, w.sub(i, 1)))

        def step(_):
            w.emit_all(ops.LAUNCH, 3, regions=(w.region([I64], chunk, arm=False),))

        w.range(0, w.n, step)

    program = hoist_checks(written(kernel))
    assert (count(program, ops.LAUNCH), count(program, ops.FOR)) == (1, 3)
    assert run(program, 0, 12, [], 2, 0)[0] == ()
    assert executed[ops.CHECK_INDEX] == 0


def test_loaded_indices_share_one_comparison(executed):
    def particle(w, i):
        base = w.load(w.where, [i])
        for offset in range(3):
            w.bump(w.y, w.add(base, offset))

    original = written(over(particle))
    program = remove_dead_code(hoist_checks(original))
    assert size(program) <= 2 * size(original)
    assert run(program, 3, 8, [0, 5, 2], 0, 0)[0] == ()
    assert (executed[ops.LT], executed[ops.CHECK_INDEX]) == (3, 0)
    for where in ([0, -2, 3], [1, 6, 0], [0, 2**63 - 2, 0]):
        assert run(program, 3, 8, where, 0, 0) == run(original, 3, 8, where, 0, 0)
