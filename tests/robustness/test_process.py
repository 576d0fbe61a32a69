"""Compiled code shares its process with threads, signals and children."""

import gc
import math
import os
import random
import signal
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import z3

import retrograd as rg
from retrograd.prover import smt
from retrograd.prover.intervals import Box
from retrograd.runtime.memory import live_blocks

HANG = 120  # seconds


def energy(x, scale):
    total = 0.0
    for i in rg.prange(len(x)):
        total += scale * math.sin(x[i])
    return total


@pytest.mark.heavy
def test_many_threads_compile_and_call_at_once():
    x, start = np.linspace(0, 1, 20_000), threading.Barrier(8)
    gradient, (_, pullback) = rg.grad(energy), rg.vjp(energy, x, 3.0)

    def work(k):
        start.wait(HANG)
        for _ in range(20):
            np.testing.assert_allclose(gradient(x, float(k)), k * np.cos(x))
            np.testing.assert_allclose(pullback(float(k))[0], 3 * k * np.cos(x))
        assert rg.jvp(energy, (x, 1.0), (None, k))[1] == pytest.approx(k * np.sin(x).sum())
        assert rg.explain(energy, x, k).loops[0].parallel

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(work, range(8), timeout=HANG))


@pytest.mark.heavy
def test_many_threads_have_their_races_judged_at_once():
    def shift(a, k):
        for i in rg.prange(100):
            a[i + k] = a[i] + 1

    def races(k):
        try:
            compiled(np.zeros(300), k)
        except rg.RaceError:
            return True
        return False

    compiled, usual = rg.jit(shift), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as threads:
            assert list(threads.map(races, range(200))) == [0 < k < 100 for k in range(200)]
    finally:
        sys.setswitchinterval(usual)


@pytest.mark.heavy
def test_python_runs_while_compiled_code_does():
    def mark_and_work(x, marks):
        marks[0] = 1
        for i in range(1, len(marks)):
            for _ in range(100_000):
                x = math.cos(x)
            marks[i] = 1
        return x

    marks, seen = np.zeros(100, int), set()
    for run in (rg.jit(mark_and_work), lambda *args: rg.jvp(mark_and_work, args, (1.0, None))):
        with ThreadPoolExecutor(1) as thread:
            marks[:], call = 0, thread.submit(run, 1.0, marks)
            while not call.done():
                seen.add(int(marks.sum()))
        assert seen - {0, 100}
        seen.clear()


@pytest.fixture
def ctrl_c():
    """Presses Ctrl-C, from another thread, once `ready()`."""

    def press(ready):
        while not (ready() or over.wait(0.01)):
            pass
        if not over.is_set():
            signal.raise_signal(signal.SIGINT)

    usual, over = signal.signal(signal.SIGINT, signal.default_int_handler), threading.Event()
    yield lambda ready: threading.Thread(target=press, args=[ready]).start()
    over.set()
    signal.signal(signal.SIGINT, usual)


def endless(x, started, far):
    started[0] = 1
    while x < 2:
        x = np.sin(np.full(100, x))[7]
    return x


def in_chunks(x, started, far):
    started[0], total = 1, 0.0
    for i in rg.prange(8):
        for j in range(len(far)):
            total += math.sin(x * i + j)
    return total


def in_an_inner_loop(x, started, far):
    started[0], total = 1, 0.0
    for _ in range(len(started)):
        for i in range(len(far)):
            total += math.erf(x * far[i])
    return total


@pytest.mark.heavy(keep=1)
@pytest.mark.parametrize("f", [endless, in_chunks, in_an_inner_loop])
def test_ctrl_c_stops_every_transform(f, ctrl_c):
    far = np.broadcast_to(1.0, 2**50)
    gc.collect()
    blocks = live_blocks()
    for run in (
        rg.jit(f),
        rg.grad(f, memory="1MB"),
        lambda *args: rg.jvp(f, args, (1.0, None, None)),
    ):
        started = np.zeros(1)
        with pytest.raises(KeyboardInterrupt):
            ctrl_c(started.any)
            run(1.0, started, far)
    assert live_blocks() == blocks


@pytest.mark.heavy
def test_ctrl_c_while_compiling_spoils_nothing(monkeypatch):
    def interrupt(frame, event, arg):
        nonlocal calls_left
        if event == "call" and "retrograd" in frame.f_globals.get("__name__", ""):
            calls_left -= 1
            if calls_left == 0:
                raise KeyboardInterrupt

    def fresh():
        return rg.grad(partial(energy))

    monkeypatch.setenv("RETROGRAD_CACHE_DIR", os.devnull)
    x, settings = np.arange(5.0), (sys.getrecursionlimit(), gc.get_threshold())
    calls_left = 0
    sys.setprofile(interrupt)
    fresh()(x, 2.0)
    sys.setprofile(None)
    for calls_left in random.Random(0).sample(range(1, -calls_left // 2), 10):  # noqa: B020
        gradient = fresh()
        sys.setprofile(interrupt)
        try:
            with pytest.raises(KeyboardInterrupt):
                gradient(x, 2.0)
        finally:
            sys.setprofile(None)
        np.testing.assert_allclose(gradient(x, 2.0), 2 * np.cos(x))
    assert (sys.getrecursionlimit(), gc.get_threshold()) == settings


def test_ctrl_c_is_not_swallowed_by_the_solver(ctrl_c):
    solver = smt._Integers(Box({})).solver
    pigeons = z3.Ints(" ".join("abcdefghijkl"), solver.ctx)
    solver.add(z3.Distinct(pigeons), *(z3.And(each >= 0, each < 11) for each in pigeons))
    asked = []
    with pytest.raises(KeyboardInterrupt):
        ctrl_c(asked.copy)
        asked.append(True)
        for _ in range(20):
            solver.check()


PRELUDE = """
import math, multiprocessing, os, threading, time
import numpy as np
import retrograd as rg

def energy(x):
    total = 0.0
    for i in rg.prange(len(x)):
        total += math.sin(x[i])
    return total

gradient, x = rg.grad(energy), np.linspace(0, 1, 100_000)

def check(slopes):
    assert np.allclose(slopes, np.cos(x))

if __name__ == "__main__":
    check(gradient(x))
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """One for all the scripts, so that they share the prelude's code."""
    return tmp_path_factory.mktemp("scripts")


def run_script(folder, body):
    """With the pool started. It must end by itself, and quietly."""
    script = folder / "script.py"
    script.write_text(PRELUDE + textwrap.indent(textwrap.dedent(body), "    "))
    command = [sys.executable, "-W", "ignore::DeprecationWarning", script]
    environment = {**os.environ, "RETROGRAD_NUM_THREADS": "3", "RETROGRAD_CACHE_DIR": str(folder)}
    ended = subprocess.run(command, env=environment, timeout=HANG, capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (0, "")


@pytest.mark.heavy
def test_children_of_every_sort(folder):
    run_script(
        folder,
        """
        for method in ("fork", "spawn"):
            with multiprocessing.get_context(method).Pool(1) as children:
                check(children.apply(gradient, [x]))
        check(gradient(x))
        """,
    )


@pytest.mark.heavy
def test_a_fork_while_another_thread_compiles(folder):
    run_script(
        folder,
        """
        import logging, signal, types

        def look_up_slowly(name):
            inside.set()
            time.sleep(0.2)
            logging.getLogger("settings")  # takes a lock that a fork takes too
            return 1.0

        inside, settings = threading.Event(), types.ModuleType("settings")
        settings.__getattr__ = look_up_slowly
        thread = threading.Thread(target=rg.jit(lambda: settings.scale))
        thread.start()
        inside.wait()
        if (child := os.fork()) == 0:
            signal.alarm(60)
            os._exit(int(rg.jit(lambda: 7)()))
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
        """,
    )


@pytest.mark.heavy
@pytest.mark.skipif(sys.platform != "linux", reason="reads the threads' states from /proc")
def test_idle_workers_fall_asleep(folder):
    run_script(
        folder,
        """
        def activity():
            others = sorted(set(os.listdir("/proc/self/task")) - {str(os.getpid())})
            lines = [line for each in others for line in open(f"/proc/self/task/{each}/status")]
            return [line for line in lines if line.startswith("State") or "ctxt_switches" in line]

        before = None
        while before != (before := activity()) or any("running" in line for line in before):
            time.sleep(0.3)
        assert len(before) >= 3 * 3
        check(gradient(x))
        """,
    )


@pytest.mark.heavy
@pytest.mark.skipif(sys.platform != "linux", reason="reads the process's size from /proc")
def test_code_that_is_dropped_gives_its_memory_back(folder):
    run_script(
        folder,
        """
        import gc
        from retrograd.backends.cpu.executable import compile_program
        from retrograd.ir.parser import parse_program

        program = parse_program(rg.explain(energy, x).ir)

        def bytes_after(compilations):
            for _ in range(compilations):
                compile_program(program)
                gc.collect()
            return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGESIZE")

        before = bytes_after(10)
        assert bytes_after(30) - before < 30 * 50_000
        """,
    )


@pytest.mark.heavy
def test_the_process_exits_while_daemons_run_and_compile(folder):
    run_script(
        folder,
        """
        import atexit, functools

        def forever(x):
            while energy(x) > 0:
                x[0] = 0.5

        def keep_compiling():
            for k in range(10**6):
                rg.grad(lambda x: energy(x) ** k)(x)

        running = x.copy()
        atexit.register(lambda: check(gradient(x)))
        threading.Thread(target=rg.jit(forever), args=[running], daemon=True).start()
        threading.Thread(target=keep_compiling, daemon=True).start()
        while running[0] == 0:
            time.sleep(0.01)
        """,
    )
