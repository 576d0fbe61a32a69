"""Hand-built kernels compute the right values on the simulator, and their PTX assembles."""

import math
import signal
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from device_code import (
    Built,
    alloc_in,
    among,
    assert_assembles,
    atomic,
    barrier,
    flag,
    kernel,
    launch_kernel,
    on_line,
)
from machine_code import INTEGERS, VECTOR, function, program

from retrograd import CompileError, RaceError
from retrograd.analysis.blocks import apart
from retrograd.backends.cuda import ptx
from retrograd.backends.llvm import arithmetic
from retrograd.ir import ops
from retrograd.ir.interpreter import interpret
from retrograd.ir.nodes import TRUE, const
from retrograd.ir.types import BOOL, F32, F64, I64, Array, Scalar
from retrograd.runtime.memory import live_blocks

ONE = const(1.0, F64)


def checked(executable):
    assert_assembles(executable.ptx)
    return executable.function("main")


def test_blocks_exchange_through_their_own_shared_memory():
    def body(b, block, t, x, out):
        tile, first = alloc_in(b, "shared", 100), b.mul(block, 100)
        b.store(tile, b.load(x, [b.add(first, t)]), [t])
        barrier(b)
        b.store(out, b.load(tile, [b.sub(99, t)]), [b.add(first, t)])

    executable = kernel([VECTOR, VECTOR], body, blocks=5, width=100)
    x, out = np.arange(500.0), np.zeros(500)
    checked(executable)(x, out)
    np.testing.assert_array_equal(out, x.reshape(5, 100)[:, ::-1].ravel())
    for instruction in ("st.shared", "bar.sync", "ld.shared", "st.global", ".reqntid 100"):
        assert instruction in executable.ptx


def test_flags_become_named_barriers():
    def body(b, block, t, id):
        among(b, t, 0, 32, lambda: flag(b, ops.FLAG_SET, id))
        among(b, t, 32, 64, lambda: flag(b, ops.FLAG_WAIT, id))

    executable = kernel([I64], body)
    checked(executable)(15)
    assert "barrier.arrive" in executable.ptx
    assert "barrier.sync" in executable.ptx


def test_shared_memory_holds_nothing_of_an_earlier_block():
    def body(b, block, t, out):
        tile = alloc_in(b, "shared", 1)
        b.store(out, b.load(tile, [0]), [block])
        b.store(tile, ONE, [0])

    kernel([VECTOR], body, blocks=3, width=1).function("main")(out := np.zeros(3))
    assert np.isnan(out).all()


def test_the_schedule_is_shuffled_and_repeats_with_its_seed(monkeypatch):
    def body(b, block, t, x, total):
        atomic(b, total, b.load(x, [t]), 0)

    run = kernel([VECTOR, VECTOR], body).function("main")
    x = np.random.default_rng(0).lognormal(0, 3, 64)

    def total(seed):
        monkeypatch.setenv("RETROGRAD_SIM_SEED", str(seed))
        run(x, out := np.zeros(1))
        return out[0]

    totals = [total(seed) for seed in range(10)]
    assert totals == [total(seed) for seed in range(10)]
    assert len(set(totals)) > 1
    np.testing.assert_allclose(totals, math.fsum(x), rtol=1e-14)


def test_the_host_launches_in_loops_with_any_count_of_blocks():
    def host(b, x, blocks):
        def add_one(_):
            launch_kernel(b, blocks, 8, lambda block, t: b.accumulate(x, ONE, [index(block, t)]))

        def index(block, t):
            return b.add(b.mul(block, 8), t)

        b.for_loop(5, (), add_one)

    run = checked(Built(program([VECTOR, I64], host)))
    for blocks in (-1, 0, 1, 4):
        run(x := np.zeros(32), blocks)
        np.testing.assert_array_equal(x, 5 * (np.arange(32) < 8 * blocks))
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda x: run(x, 4), rows := np.zeros((6, 32))))
    assert (rows == 5).all()


@pytest.mark.parametrize(
    "type", [F64, F32, F64.with_lanes(3), I64, Scalar("u", 8), Scalar("i", 16)], ids=str
)
def test_every_kind_of_atomic_and_argument(type):
    operators = {"add": np.sum, "mul": np.prod, "min": np.min, "max": np.max}

    def body(b, block, t, x, out, scale, truth):
        term = b.emit(
            ops.SELECT, truth, b.mul(b.load(x, [b.add(b.mul(block, 4), t)]), scale), scale
        )
        for k, operator in enumerate(operators):
            atomic(b, out, term, k, operator)

    array, lanes = Array(type, (None,)), (type.lanes,) * (type.lanes > 1)
    run = checked(kernel([array, array, type, BOOL], body, blocks=2, width=4))
    x = np.random.default_rng(1).integers(1, 3, (8, *lanes)).astype(type.dtype)
    out, scale = np.ones((4, *lanes), type.dtype), np.full(lanes, 3, type.dtype)[()]
    run(x, out, scale, True)
    terms = np.concatenate([x * scale, np.ones_like(x[:1])])
    expected = np.array([f(terms, axis=0) for f in operators.values()]).astype(type.dtype)
    np.testing.assert_array_equal(out, expected)


@pytest.mark.heavy
@pytest.mark.parametrize("type", [F64, F32.with_lanes(2), I64, Scalar("u", 8)], ids=str)
def test_every_elementwise_op(type):
    def applications(b, x, y):

        for code in (each for each in ops.BY_NAME.values() if not each.needs_host):
            lowered = code in (ops.SCALE, ops.ABSORB, ops.STOP_GRADIENT, ops.CONVERT)
            for args in ((x,), (x, y), (x, y, x)) if code.elementwise and not lowered else ():
                try:
                    code.infer(args, None)
                except TypeError:
                    continue
                yield b.coerce(b.emit(code, *args), x.type)

    def body(b, block, t, x, y, out):
        for k, value in enumerate(applications(b, b.load(x, [t]), b.load(y, [t]))):
            b.store(out, value, [t, k])

    def types(element):
        return [Array(element, (None,))] * 2 + [Array(element, (None, None))]

    lanes = (type.lanes,) * (type.lanes > 1)
    values = [0.25, 0.75, 1.5, 7] if type.kind == "f" else [1, 3, 6, 100]
    x = np.repeat(values, type.lanes).reshape(4, *lanes).astype(type.dtype)
    out, expected = np.zeros((2, 4, 64, *lanes), type.dtype)
    checked(kernel(types(type), body, width=4))(x, x[::-1].copy(), out)

    def each_thread(b, *params):
        b.for_loop(4, (), lambda t: body(b, None, t, *params))

    first = (..., 0) if lanes else ...
    serial = program(types(type.with_lanes(1)), each_thread)
    interpret(serial, x[first], x[::-1][first], expected[first])
    np.testing.assert_allclose(out[first], expected[first], rtol=1e-6 if lanes else 1e-14)
    assert np.count_nonzero(out[first].any(axis=0)) > 10


def test_a_private_array_belongs_to_its_thread():
    def body(b, block, t, out):
        own = alloc_in(b, "private", 300, zeroed=True)
        b.for_loop(t, (), lambda k: b.accumulate(own, b.coerce(b.add(k, 1), F64), [t]))
        barrier(b)
        atomic(b, out, b.load(own, [t]), t)

    checked(kernel([VECTOR], body, blocks=2))(out := np.zeros(64))
    np.testing.assert_array_equal(out, 2 * np.arange(64).cumsum())


def test_a_kernel_cannot_make_a_call():
    helper = function([VECTOR], lambda b, x: b.store(x, ONE, [0]))
    with pytest.raises(CompileError, match="cannot run inside a kernel"):
        kernel([VECTOR], lambda b, block, t, x: b.call("put", [x], []), put=helper)


def test_a_kernel_cannot_reach_the_memory_of_the_host():
    def host(b, n):
        stranded = b.alloc(F64, [n])
        launch_kernel(b, 1, 1, lambda block, t: on_line(b, 77).store(stranded, ONE, [0]))

    with pytest.raises(RuntimeError, match=r"not on the device\n.*line 77"):
        Built(program([I64], host)).function("main")(1000)


def handing_over(wait):
    def body(b, block, t, out, size):
        slot = alloc_in(b, "shared", 1, VECTOR)

        def make():
            b.store(slot, b.alloc(F64, [size], zeroed=True, space="block"), [0])

        among(b, t, 0, 1, lambda: apart(b, make))
        if wait:
            barrier(b)
        apart(b, lambda: b.accumulate(b.load(slot, [0]), b.coerce(t, F64), [t]))
        barrier(b)
        atomic(b, out, b.load(b.load(slot, [0]), [b.sub(63, t)]), t)

    return kernel([VECTOR, I64], body, blocks=3)


def test_a_block_shares_a_buffer_from_the_heap_and_frees_it():
    run, before = checked(handing_over(wait=True)), live_blocks()
    for size in (64, 10_000):
        run(out := np.zeros(64), size)
        np.testing.assert_array_equal(out, 3 * np.arange(64)[::-1])
    with pytest.raises(MemoryError):
        run(out, 2**61)
    with pytest.raises(RaceError):
        handing_over(wait=False).function("main")(out, 64)
    assert live_blocks() == before


def test_failed_checks_and_warnings_reach_python_with_their_lines():
    def checks(b, t, x, where):
        index = b.load(where, [t])
        b.store(b.alloc(F64, [b.dim(x, 0)]), ONE, [0])
        on_line(b, 5).check(b.emit(ops.NE, index, 1), RuntimeWarning, "thread {} is odd", t)
        on_line(b, 6).check(b.emit(ops.NE, index, 2), ValueError, "{} {} {}", t, index, ONE)
        on_line(b, 7).emit_all(ops.CHECK_INDEX, index, b.dim(x, 0), attr=0)

    def body(b, block, t, x, where):
        apart(b, lambda: checks(b, t, x, where))
        barrier(b)

    run, before = checked(kernel([VECTOR, INTEGERS], body)), live_blocks()

    def with_index(index):
        run(np.zeros(4), index * (np.arange(64) == 40))

    with warnings.catch_warnings(action="error"):
        with_index(3)
    with pytest.warns(RuntimeWarning, match=r"thread 40 is odd\n.*line 5"):
        with_index(1)
    with pytest.raises(ValueError, match=r"40 2 1.0\n.*line 6"):
        with_index(2)
    with pytest.raises(IndexError, match=r"index 9 is out of bounds .* size 4\n.*line 7"):
        with_index(9)
    assert live_blocks() == before


@pytest.mark.parametrize("touches_memory", [False, True])
def test_a_kernel_that_never_ends_can_be_interrupted(touches_memory):
    def body(b, block, t, x):
        def trip(_):
            if touches_memory:
                b.load(x, [0])
            return [TRUE]

        b.while_loop(TRUE, (), trip)

    run = kernel([VECTOR], body).function("main")
    threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        run(np.zeros(1))


def test_the_limits_of_a_block_are_named():
    def sharing(count, space="shared"):
        return lambda b, block, t: b.store(alloc_in(b, space, count), ONE, [t])

    checked(kernel([], sharing(6144), width=1024))()
    with pytest.raises(CompileError, match=r"49,160 bytes of shared memory.* 49,152"):
        kernel([], sharing(6145))
    with pytest.raises(CompileError, match=r"1,025 threads.* 1,024"):
        kernel([], sharing(2000), width=1025)
    with pytest.raises(CompileError, match=r"private memory a thread.* 512,000"):
        kernel([], sharing(10**9, "private"))


def test_only_some_functions_need_libdevice(monkeypatch):
    def applying(code):
        return kernel([VECTOR], lambda b, _, t, x: b.store(x, b.emit(code, b.load(x, [t])), [t]))

    monkeypatch.setattr(ptx, "toolkit_file", lambda name: None)
    assert_assembles(applying(ops.EXP).ptx)
    with pytest.raises(CompileError, match=r"(?s)erf .*pip install 'retrograd\[cuda\]'"):
        assert applying(ops.ERF).ptx


def test_an_intrinsic_that_would_end_the_process_is_refused(monkeypatch):
    monkeypatch.setitem(arithmetic._RULES, ops.EXP, lambda code, _, x: code.intrinsic("exp", x))
    built = kernel([VECTOR], lambda b, _, t, x: b.store(x, b.emit(ops.EXP, b.load(x, [t])), [t]))
    with pytest.raises(CompileError, match=r"a GPU has no llvm\.exp"):
        assert built.ptx
