import threading
import warnings

import numpy as np
import pytest
from machine_code import HERE, VECTOR, assert_agrees, compiled, function, launch, program

from retrograd.backends.cpu import compile_program
from retrograd.backends.llvm.loops import STRIP
from retrograd.ir import ops
from retrograd.ir.nodes import TRUE, const
from retrograd.ir.types import BOOL, F32, F64, I64, Array
from retrograd.language.position import Position
from retrograd.runtime.memory import live_blocks

pytestmark = pytest.mark.optimised


@pytest.mark.heavy
def test_loops_count_their_trips():
    def body(b, n):
        def halve(_, x):
            half = b.emit(ops.FLOORDIV, x, 2)
            return b.emit(ops.LT, 1, half), half

        total = b.for_loop(n, [const(0)], lambda i, s: [b.emit(ops.XOR, b.mul(s, 3), i)])
        return *total, *b.while_loop(b.emit(ops.LT, 1, n), [n], halve)

    assert_agrees(program([I64], body), [-3], [0], [1], [9], [STRIP + 1])


def test_an_index_is_checked_against_both_ends():
    def body(b, x, i):
        b.emit_all(ops.CHECK_INDEX, i, b.dim(x, 0), attr=2)
        return [b.load(x, [b.emit(ops.WRAP, i, b.dim(x, 0))])]

    indices = [-(2**63), -4, -3, -1, 0, 2, 3, 2**63 - 1]
    calls = ([np.arange(float(n)), i] for n in (0, 3) for i in indices)
    assert_agrees(program([VECTOR, I64], body), *calls)


def test_a_message_shows_values_of_every_kind():
    def body(b, ok, *shown):
        b.check(ok, ValueError, "{} {} {} {}", *shown)

    calls = ([ok, 0.25, -3, True, 0.5] for ok in (True, False))
    assert_agrees(program([BOOL, F64, I64, BOOL, F32], body), *calls)


def test_a_warning_stops_nothing_and_is_issued_once():
    def body(b, x):
        def chunk(i):
            b.check(b.emit(ops.LT, i, 2), UserWarning, "{} long", b.dim(x, 0))
            b.store(x, const(1, F64), [i])

        launch(b, b.dim(x, 0), chunk)

    run, x = compiled([VECTOR], body), np.zeros(50)
    with pytest.warns(UserWarning, match="(?s)50 long.*line 1") as issued:
        run(x)
    assert [each.filename for each in issued] == [__file__]
    assert x.all()
    with warnings.catch_warnings(action="error"):
        run(x[:2])
        with pytest.raises(UserWarning):
            run(x)


def descend(b, n):
    kept = b.alloc(F64, [300], zeroed=True)
    (below,) = b.if_else(
        b.emit(ops.EQ, n, 0), lambda: [n], lambda: b.call("descend", [b.sub(n, 1)], [I64])
    )
    b.store(kept, const(1, F64), [0])
    return [b.add(below, 1)]


@pytest.mark.parametrize("chunks", [1, 4])
def test_runaway_recursion_is_an_error_on_any_thread(chunks):
    def body(b, depths, n):
        launch(b, chunks, lambda i: b.store(depths, b.call("descend", [n], [I64])[0], [i]))

    run = compiled([Array(I64, (None,)), I64], body, descend=function([I64], descend))
    before, depths, errors = live_blocks(), np.zeros(chunks, int), []

    def attempt():
        run(depths, 1000)
        with pytest.raises(RecursionError, match="line 1") as error:
            run(depths, -1)
        errors.append(error.type)

    attempt()
    usual = threading.stack_size(256 * 1024)
    thread = threading.Thread(target=attempt)
    thread.start()
    threading.stack_size(usual)
    thread.join()
    assert errors == [RecursionError] * 2
    assert (depths == 1001).all()
    assert live_blocks() == before


def test_tail_recursion_is_not_an_endless_loop():
    run = compiled([I64], lambda b, n: b.call("main", [n], [I64]))
    with pytest.raises(RecursionError):
        run(0)


def test_only_loops_that_use_vectors_are_reported():
    def body(b, x, y):
        def loop(line, initial, trip, **info):
            b.at = Position(HERE.file, line)
            return b.for_loop(b.dim(x, 0), initial, trip, info=ops.LoopInfo(**info))

        def total(i, s):
            return [b.emit(ops.ADD, s, b.load(x, [i]), attr=ops.Rounding.REORDER)]

        def double(i):
            b.store(y, b.mul(b.load(x, [i]), 2), [i])

        loop(1, (), double)
        loop(2, (), double, fallback=True)
        start = [const(0, F64)]
        return *loop(3, start, total), *loop(4, start, lambda i, s: total(i, b.mul(s, s)))

    executable = compile_program(program([VECTOR, VECTOR], body))
    assert {loop.at.line for loop in executable.vectorised} == {1, 3}


def test_an_independent_loop_keeps_a_stack_buffer_for_each_trip():
    def body(b, x, picks):
        def trip(i):
            scratch = b.alloc(F64, [8])
            b.store(scratch, b.load(x, [i]), [b.load(picks, [i])])
            b.store(scratch, const(-1, F64), [3])
            b.store(x, b.load(scratch, [b.load(picks, [i])]), [i])

        b.for_loop(b.dim(x, 0), (), trip, TRUE, ops.LoopInfo(independent=True))

    args = [np.arange(64.0), np.arange(64) // 8]
    assert_agrees(program([VECTOR, Array(I64, (None,))], body), args)


@pytest.mark.parametrize("width", [2, 3, 4])
def test_an_independent_loop_keeps_the_order_within_a_trip(width):
    def body(b, x, y):
        def trip(i):
            for k in range(width):
                value = b.load(y, [i, k])
                for _ in range(6):  # enough work to make vectors worth the shuffles
                    value = b.add(b.mul(value, 0.5), 1)
                b.store(x, value, [i, (k + 1) % width])

        b.for_loop(b.dim(x, 0), (), trip, TRUE, ops.LoopInfo(independent=True))

    rows = Array(F64, (None, width))
    built = program([rows, rows], body)
    built = type(built)(built.functions, built.entry, overlaps=((0, 1),))
    x = np.arange(64.0 * width).reshape(64, width)
    assert_agrees(built, [x, x])


def test_an_independent_loop_does_not_load_outside_its_guard():
    def body(b, x, picks, out):
        def trip(i):
            pick = b.load(picks, [i])

            def fetch():
                b.store(out, b.emit(ops.EXP, b.load(x, [pick])), [i])

            b.if_else(b.emit(ops.LT, pick, b.dim(x, 0)), fetch)

        b.for_loop(b.dim(out, 0), (), trip, TRUE, ops.LoopInfo(independent=True))

    args = [np.zeros(1), np.tile([0, 2**55], 32), np.zeros(64)]
    assert_agrees(program([VECTOR, Array(I64, (None,)), VECTOR], body), args)


@pytest.mark.parametrize("type", [F32, F64], ids=str)
@pytest.mark.parametrize("code", [ops.ADD, ops.SUB])
@pytest.mark.parametrize("beside_a_loose_sum", [False, True])
def test_an_exact_sum_keeps_its_order(type, code, beside_a_loose_sum):
    def body(b, x):
        def trip(i, exact, loose):
            term = b.mul(b.emit(ops.SQRT, b.load(x, [i])), 0.3)
            if beside_a_loose_sum:
                loose = b.emit(ops.ADD, loose, b.emit(ops.RINT, term), attr=ops.Rounding.REORDER)
            return b.emit(code, exact, term), loose

        return b.for_loop(b.dim(x, 0), [const(0.1, type), const(0, type)], trip)

    rng = np.random.default_rng(0)
    calls = ([rng.uniform(0, 1000, n).astype(type.dtype)] for n in (0, 7, 100, 1001))
    assert_agrees(program([Array(type, (None,))], body), *calls)
