import gc
import random
import weakref
from functools import partial

import numpy as np
import pytest
from machine_code import (
    INTEGERS,
    VECTOR,
    assert_agrees,
    compiled,
    function,
    launch,
    outcome,
    program,
)

from retrograd.backends.cpu import compile_program
from retrograd.backends.llvm.splitting import split_huge_regions
from retrograd.ir import ops
from retrograd.ir.interpreter import interpret
from retrograd.ir.nodes import TRUE, Program, const, zero
from retrograd.ir.types import BOOL, F32, F64, I64, OPAQUE, Array, Layout, Record, Scalar
from retrograd.ir.verifier import verify
from retrograd.runtime.memory import live_blocks, measure_peak

pytestmark = pytest.mark.optimised

STRIDED = Array(F64, (None, None), Layout.STRIDED)
GRID = np.arange(30.0).reshape(5, 6)


def test_views_agree_with_numpy():
    def body(b, a):
        rows = b.emit(ops.SLICE, a, 3, 2, -2, attr=0)
        column = b.emit(ops.PICK, a, 1, attr=1)
        views = [
            rows,
            column,
            b.emit(ops.TRANSPOSE, rows, attr=(1, 0)),
            b.emit(ops.EXPAND, column, 7, attr=1),
            b.emit(ops.PICK, column, 2, attr=0),
            b.emit(ops.RESHAPE, b.copy(a), 3, 10),
        ]
        return [*views, *map(b.copy, views)]

    assert_agrees(program([STRIDED], body), [GRID], [np.asfortranarray(GRID)], [GRID.T])


def test_an_argument_comes_back_as_itself_or_as_a_view_of_it():
    run = compiled([STRIDED], lambda b, a: [a, b.emit(ops.PICK, a, 1, attr=0), zero(VECTOR)])
    argument = GRID.copy()[::-1, ::2]
    argument.flags.writeable = False
    whole, row, nothing = run(argument)
    assert whole is argument
    assert np.shares_memory(row, argument[1])
    assert not row.flags.writeable
    assert nothing is None
    empty = np.zeros((3, 0))
    assert run(empty)[0] is empty


def test_a_result_owns_its_buffer():
    run = compiled([I64], lambda b, n: [b.alloc(F32.with_lanes(3), [n, 2], zeroed=True)])
    before = live_blocks()
    (result,) = run(5)
    assert (result.shape, result.dtype, result.flags.writeable) == ((5, 2, 3), np.float32, True)
    del run
    gc.collect()
    assert live_blocks() == before + 1
    assert not result.any()
    del result
    assert live_blocks() == before


def test_scalars_cross_as_python_numbers():
    types = [F64, F32, I64, Scalar("u", 64), Scalar("i", 8), BOOL]
    run = compiled(types, lambda b, *xs: xs)
    results = run(1, np.float32(0.5), np.int16(-3), 2**64 - 1, -128, np.True_)
    assert results == (1.0, 0.5, -3, 2**64 - 1, -128, True)
    assert list(map(type, results)) == [float, float, int, int, int, bool]
    with pytest.raises(OverflowError):
        run(0, 0, 2**63, 0, 0, True)
    with pytest.raises(TypeError):
        run(0)


def test_strides_over_lanes_must_be_whole_elements():
    run = compiled([Array(F64.with_lanes(3), (None,), Layout.STRIDED)], lambda b, a: [b.copy(a)])
    np.testing.assert_array_equal(run(GRID[::-2, :3])[0], GRID[::-2, :3])
    with pytest.raises(TypeError):
        run(np.zeros((5, 4))[:, :3])


def test_overlap_is_that_of_address_ranges():
    line = Array(F64, (None,), Layout.STRIDED)
    run = compiled([line, line], lambda b, x, y: [b.emit(ops.OVERLAPS, x, y)])
    a = np.zeros(10)
    views = [a, a[:5], a[5:], a[4::-1], a[::2], a[1::2], a[3:3], a[9:], np.zeros(3)]
    for x in views:
        for y in views:
            assert run(x, y) == (np.may_share_memory(x, y),)


def test_a_handle_keeps_its_arguments_and_can_be_used_again():
    tape = Record((VECTOR, Scalar("i", 8), VECTOR))

    def keep(b, x):
        return [b.coerce(b.record(tape, [x, const(7, tape.fields[1]), b.copy(x)]), OPAQUE)]

    def use(b, handle):
        return [b.load(b.coerce(handle, tape), [field]) for field in range(3)]

    def main(b, x):
        return b.call("use", b.call("keep", [x], [OPAQUE]), tape.fields)

    bodies = {"main": ([VECTOR], main), "keep": ([VECTOR], keep), "use": ([OPAQUE], use)}
    functions = {name: function(*each) for name, each in bodies.items()}
    executable = compile_program(Program(functions, "main", exports=("keep", "use")))
    before, x = live_blocks(), np.arange(3.0)
    (handle,), argument = executable.function("keep")(x), weakref.ref(x)
    del x
    for _ in range(2):
        np.testing.assert_equal(executable.function("use")(handle), ([0, 1, 2], 7, [0, 1, 2]))
    assert executable.function("use")(handle)[0] is argument()
    del handle
    assert argument() is None
    assert live_blocks() == before


def test_a_long_chain_is_released_without_recursion():
    link = Record((OPAQUE,))

    def body(b, n):
        return b.for_loop(n, [zero(OPAQUE)], lambda _, p: [b.coerce(b.record(link, [p]), OPAQUE)])

    before = live_blocks()
    chain = compiled([I64], body)(1_000_000)
    assert live_blocks() == before + 1_000_000
    del chain
    assert live_blocks() == before


def test_a_buffer_is_released_after_its_last_use():
    def body(b, x):
        for _ in range(5):
            x = b.copy(x)
        return b.for_loop(10, [x], lambda _, y: [b.copy(b.copy(y))])

    run, x = compiled([VECTOR], body), np.ones(1000)
    with measure_peak() as peak:
        run(x)
    assert peak.bytes == 2 * x.nbytes


def test_rotating_buffers_and_small_temporaries_cost_no_counting():
    def body(b, n):
        def step(i, u, v):
            scratch = b.alloc(F64, [20], zeroed=True)
            b.accumulate(scratch, b.load(u, [0]), [b.emit(ops.MOD, i, 20)])
            b.store(v, b.load(scratch, [3]), [0])
            return b.if_else(b.emit(ops.LT, i, 5), lambda: (v, u), lambda: (u, v))

        return b.for_loop(n, [b.alloc(F64, [n], zeroed=True) for _ in range(2)], step)

    text = compile_program(program([I64], body)).llvm
    assert "@rg_retain" not in text
    assert text.count("call noalias ptr @rg_allocate") == 2


@pytest.mark.parametrize("extents", [(2**61, 1), (2**40, 2**40), (2**50, 1)])
def test_a_failed_allocation_names_the_line(extents):
    run = compiled([I64, I64], lambda b, n, m: [b.alloc(I64, [9]), b.alloc(F64, [n, m])])
    before = live_blocks()
    with pytest.raises(MemoryError, match=rf"(?s)\({extents[0]}, {extents[1]}\).*line 1"):
        run(*extents)
    assert live_blocks() == before


@pytest.mark.parametrize("atomic", [False, True])
@pytest.mark.parametrize("type", [F64, F32.with_lanes(3), Scalar("i", 16), BOOL], ids=str)
def test_accumulations(type, atomic):
    operators = ["add", "mul", "min", "max", "minimum", "maximum"]

    def body(b, totals, terms):
        def chunk(i):
            for k, operator in enumerate(operators):
                how = ops.Accumulation(operator, atomic)
                b.emit_all(ops.ACCUMULATE, totals, b.load(terms, [i]), k, attr=how)

        if atomic:
            launch(b, b.dim(terms, 0), chunk)
        else:
            b.for_loop(b.dim(terms, 0), (), chunk)

    lanes = (type.lanes,) * (type.lanes > 1)
    terms = np.random.default_rng(0).choice([-1, 1, 2], (20, *lanes)).astype(type.dtype)
    array = Array(type, (None,))
    assert_agrees(program([array, array], body), [np.ones((6, *lanes), type.dtype), terms])


class Shuffler:
    """Emits random code that makes, views, stores, carries and drops arrays, and may fail."""

    BOX = Record((I64, INTEGERS, Array(INTEGERS, (2,))))

    def __init__(self, b, seed, clock, fuse):
        self.b, self.rng, self.clock, self.fuse = b, random.Random(seed), clock, fuse

    def tick(self):
        now = self.b.load(self.clock, [0])
        self.b.store(self.clock, self.b.add(now, 1), [0])
        self.b.check(self.b.emit(ops.NE, now, self.fuse), ValueError, "failed at {}", now)
        return now

    def array(self):
        array = self.b.alloc(I64, [self.rng.choice([2, 200])], zeroed=True)
        self.b.store(array, self.tick(), [0])
        return self.b.coerce(array, INTEGERS)

    def box(self, arrays):
        b, shelf = self.b, self.b.alloc(INTEGERS, [2])
        for slot in range(2):
            b.store(shelf, self.rng.choice(arrays), [slot])
        return b.record(self.BOX, [const(0), self.rng.choice(arrays), shelf])

    def block(self, arrays, boxes, depth):
        """Gives two arrays and a box."""
        arrays, boxes = [*arrays], [*boxes]
        for _ in range(self.rng.randrange(7)):
            self.statement(arrays, boxes, depth)
        return [*self.rng.choices(arrays, k=2), self.rng.choice(boxes)]

    def statement(self, arrays, boxes, depth):
        b, rng = self.b, self.rng
        x, box = rng.choice(arrays[-4:]), rng.choice(boxes)
        state, made = [x, rng.choice(arrays), box], ()

        def trip(_, first, second, carried):
            return self.block([*arrays, first, second], [*boxes, carried], depth - 1)

        def arm():
            return self.block(arrays, boxes, depth - 1)

        match rng.randrange(13 if depth else 9):
            case 0:
                arrays.append(self.array())
            case 1:
                arrays.append(b.coerce(b.emit(ops.SLICE, x, 0, 1, 1, attr=0), INTEGERS))
            case 2:
                boxes.append(self.box(arrays))
            case 3:
                b.store(box, x, [1])
            case 4:
                b.store(b.load(box, [2]), x, [rng.randrange(2)])
            case 5:
                arrays.append(b.load(box, [1]))
            case 6:
                arrays.append(b.load(b.load(box, [2]), [rng.randrange(2)]))
            case 7:
                b.store(x, b.add(b.load(state[1], [0]), self.tick()), [0])
            case 8:
                arrays += b.call("exchange", [box, x], [INTEGERS])
            case 9:
                made = b.for_loop(b.emit(ops.MOD, self.tick(), 3), state, trip)
            case 10:
                made = b.while_loop(TRUE, state, lambda i, *s: [b.emit(ops.LT, i, 1), *trip(i, *s)])
                made = made[1:]
            case _:
                made = b.if_else(b.emit(ops.EQ, b.emit(ops.MOD, self.tick(), 2), 0), arm, arm)
        arrays += made[:2]
        boxes += made[2:]


def exchange(b, box, new):
    old = b.load(box, [1])
    b.store(box, new, [1])
    return [old]


@pytest.mark.heavy(keep=9)
@pytest.mark.parametrize("seed", range(40))
def test_random_ownership_neither_leaks_nor_frees_early(seed):
    def body(b, x, clock, fuse):
        shuffler = Shuffler(b, seed, clock, fuse)
        arrays = [x, shuffler.array()]
        boxes = [shuffler.box(arrays)]
        for _ in range(10):
            shuffler.statement(arrays, boxes, 2)
        return [*arrays[-2:], b.load(boxes[-1], [1])]

    callee = function([Shuffler.BOX, INTEGERS], exchange)
    built = program([INTEGERS, INTEGERS, I64], body, exchange=callee)
    if seed % 4 == 0:
        whole, built = built, split_huge_regions(built, largest=24)
        verify(built)
        assert len(built.functions) > len(whole.functions)
        args = [np.arange(3), np.zeros(1, int), -1]
        outcomes = (outcome(partial(interpret, each), args) for each in (whole, built))
        np.testing.assert_equal(*outcomes)
    assert_agrees(built, *([np.arange(3), np.zeros(1, int), fuse] for fuse in range(-1, 12)))
