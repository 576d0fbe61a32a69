import os
import signal
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from machine_code import INTEGERS, compiled, launch

from retrograd.ir import ops
from retrograd.ir.nodes import TRUE, const
from retrograd.ir.types import F64, I64
from retrograd.runtime.memory import live_blocks
from retrograd.runtime.threads import get_num_threads, set_num_threads


@pytest.fixture(autouse=True)
def four_threads():
    usual = get_num_threads()
    set_num_threads(4)
    yield
    set_num_threads(usual)


@pytest.fixture(scope="module")
def count_visits():
    def body(b, visits, launches):
        def chunk(i):
            b.accumulate(visits, const(1), [i])

        b.for_loop(launches, (), lambda _: launch(b, b.dim(visits, 0), chunk))
        return [b.emit(ops.THREAD_COUNT)]

    return compiled([INTEGERS, I64], body)


def forever(b):
    b.while_loop(TRUE, [b.alloc(F64, [1000])], lambda _, x: [TRUE, x])


@pytest.mark.parametrize("threads", [1, 2, 3, 16])
def test_every_chunk_runs_once(count_visits, threads):
    set_num_threads(threads)
    for chunks in (0, 1, 2, 5, 100):
        visits = np.zeros(chunks, int)
        assert count_visits(visits, 2000) == (threads,)
        assert (visits == 2000).all()


def test_chunks_really_run_together():
    def body(b, arrived):
        def chunk(_):
            def arrive(amount):
                how = ops.Accumulation(atomic=True)
                b.emit_all(ops.ACCUMULATE, arrived, const(amount), 0, attr=how)

            def wait(_):
                arrive(0)
                return [b.emit(ops.LT, b.load(arrived, [0]), 4)]

            arrive(1)
            b.while_loop(TRUE, (), wait)

        launch(b, 4, chunk)

    arrived = np.zeros(1, int)
    compiled([INTEGERS], body)(arrived)
    assert arrived[0] == 4


def test_a_nested_launch_runs_inline():
    def body(b, seen):
        def inner(i, j):
            b.store(seen, b.emit(ops.THREAD_COUNT), [b.add(b.mul(i, 3), j)])

        launch(b, 3, lambda i: launch(b, 3, lambda j: inner(i, j)))
        return [b.emit(ops.THREAD_COUNT)]

    seen = np.zeros(9, int)
    assert compiled([INTEGERS], body)(seen) == (4,)
    assert (seen == 1).all()


def test_python_threads_share_the_pool(count_visits):
    arrays = [np.zeros(9, int) for _ in range(40)]
    with ThreadPoolExecutor(5) as callers:
        assert set(callers.map(lambda visits: count_visits(visits, 500), arrays)) == {(4,)}
    assert (np.array(arrays) == 500).all()


def test_the_lowest_failure_is_raised_and_later_chunks_are_abandoned():
    def body(b, lowest, endless):
        def chunk(i):
            kept = b.alloc(F64, [1000])
            b.if_else(b.emit(ops.EQ, i, endless), lambda: forever(b))
            b.check(b.emit(ops.LT, i, lowest), ValueError, "chunk {}", i)
            b.store(kept, const(0, F64), [0])

        launch(b, 40, chunk)

    run, before = compiled([I64, I64], body), live_blocks()
    for lowest, endless in [*((k % 40, -1) for k in range(400)), (9, 10)]:
        with pytest.raises(ValueError, match=f"^chunk {lowest}\n"):
            run(lowest, endless)
    assert live_blocks() == before


def long_sum(b, n):
    return b.for_loop(n, [const(1, F64)], lambda _, x: [b.emit(ops.SQRT, b.add(x, 1))])


def branching_recursion(b, n):
    def twice():
        for _ in range(2):
            b.call("main", [b.emit(ops.SHR, n, 1)], [])

    b.if_else(b.emit(ops.LT, 0, n), twice)


ENDLESS = {
    "while": lambda b, n: forever(b),
    "for": long_sum,
    "recursion": branching_recursion,
    "every chunk": lambda b, n: launch(b, 8, lambda _: forever(b)),
    "last chunk": lambda b, n: launch(
        b, 4, lambda i: b.if_else(b.emit(ops.EQ, i, 3), lambda: forever(b))
    ),
}


@pytest.mark.parametrize("name", ENDLESS)
def test_ctrl_c_stops_endless_work(name, count_visits):
    run, before = compiled([I64], ENDLESS[name]), live_blocks()
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.02, signal.raise_signal, [signal.SIGINT]).start()
            run(2**62)
    finally:
        signal.signal(signal.SIGINT, usual)
    assert live_blocks() == before
    visits = np.zeros(8, int)
    count_visits(visits, 1)
    assert (visits == 1).all()


@pytest.mark.parametrize("count", [0, -1, 5000])
def test_an_impossible_thread_count_is_refused(count):
    with pytest.raises(ValueError, match="from 1 to 1024"):
        set_num_threads(count)


@pytest.mark.heavy
def test_the_pool_survives_a_fork_and_lets_the_process_exit():
    script = """
        import os, threading, numpy as np
        from machine_code import INTEGERS, compiled, launch
        from retrograd.runtime.threads import get_num_threads

        def fill(b, x):
            launch(b, b.dim(x, 0), lambda i: b.store(x, i, [i]))
            return [b.alloc(x.type.element, [100_000])]

        def check():
            x = np.zeros(50, int)
            run(x)
            assert x.tolist() == list(range(50))

        def keep_busy():
            while True:
                check()

        assert get_num_threads() == 3
        run = compiled([INTEGERS], fill)
        threading.Thread(target=keep_busy, daemon=True).start()
        for _ in range(10):
            check()
            if (child := os.fork()) == 0:
                check()
                compiled([INTEGERS], fill)(np.zeros(9, int))
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0
    """
    helpers = str(Path(__file__).parents[1])
    environment = {**os.environ, "PYTHONPATH": helpers, "RETROGRAD_NUM_THREADS": "3"}
    command = [sys.executable, "-c", textwrap.dedent(script)]
    subprocess.run(command, env=environment, check=True, timeout=120)
