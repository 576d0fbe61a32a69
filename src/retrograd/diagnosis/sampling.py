"""Interrupts the calling thread two thousand times a second, and notes which line it is on.

That thread takes its share of every parallel loop and waits for the rest, so its time is the
call's. The signal's handler is native, and needs no GIL.
"""

import ctypes
import signal
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from retrograd.diagnosis.line_table import ENTRY, LIBRARY, LinedCode
from retrograd.diagnosis.profile import Shares, repeated
from retrograd.language.position import NOWHERE, Position
from retrograd.runtime import loader

_PERIOD = 0.000499  # seconds
_MOST_SAMPLES = 1 << 16
_STACK_WORDS = 48  # in which to look for the return from a function such as `pow` or `memset`
# A sample is the marker, the program counter, the link register, and the top of the stack.
_ROW = 3 + _STACK_WORDS
_THREAD, _COUNT, _MARKER, _ROWS = 0, 1, 16, 32  # words of the state; the marker has a cache line

# Within a ucontext_t: the offsets of the program counter, the link register and the stack pointer.
# On macOS they are within the block to which its seventh word points.
_REGISTERS = {
    ("linux", "x86_64"): (168, 168, 160),
    ("linux", "aarch64"): (440, 424, 432),
    ("darwin", "x86_64"): (144, 144, 72),
    ("darwin", "aarch64"): (272, 256, 264),
}
# Within a struct sigaction: the offset of its flags; and SA_SIGINFO | SA_RESTART.
_FLAGS = {"linux": (136, 0x10000004), "darwin": (12, 0x42)}
_SIGEV_THREAD_ID = 4

_one_at_a_time = threading.Lock()


class Sampler:
    def __init__(self) -> None:
        if (sys.platform, loader.architecture()) not in _REGISTERS:
            raise NotImplementedError("a profile of compiled code needs Linux or macOS")
        self._state = np.zeros(_ROWS + _ROW * _MOST_SAMPLES, np.int64)
        self.marker = int(self._state[_MARKER:].ctypes.data)

    def shares(
        self, code: LinedCode, prepare: Callable[[], Callable[[], Any]], definition: Position
    ) -> Shares:
        """Samples by line, in the calls that `prepare` gives. The rest goes to the `definition`."""
        state = self._state

        def timed_call() -> float:
            call = prepare()
            state[_MARKER], start = ENTRY, time.perf_counter()
            call()
            state[_MARKER] = 0
            return time.perf_counter() - start

        period = max(_PERIOD, 2 * timed_call() / _MOST_SAMPLES)
        with _one_at_a_time, _sampling(state, period):
            repeated(timed_call)
        rows = state[_ROWS:].reshape(-1, _ROW)[: state[_COUNT]]
        places = (code.places[number] for number in _numbers(code, rows) if number)
        shares = Counter((definition if at == NOWHERE else at, reverse) for at, reverse in places)
        return shares or {(definition, False): 1}


def _numbers(code: LinedCode, rows: Any) -> list[int]:
    """The place of the innermost address in the code; or if that is a library's, the marker."""
    marker, found = rows[:, 0], code.numbers_at(rows[:, 1:])
    innermost = found[np.arange(len(rows)), np.argmax(found > 0, axis=1)]
    return list(np.where((innermost > LIBRARY) & (marker > ENTRY), innermost, marker).tolist())


@contextmanager
def _sampling(state: Any, period: float) -> Iterator[None]:
    library, libc = _handler(), ctypes.CDLL(None)
    ctypes.c_void_p.from_address(library.address("state")).value = state.ctypes.data
    action, before = (ctypes.create_string_buffer(256) for _ in range(2))
    offset, flags = _FLAGS[sys.platform]
    ctypes.c_void_p.from_buffer(action).value = library.address("sample")
    ctypes.c_int.from_buffer(action, offset).value = flags
    state[_THREAD] = threading.get_ident()
    libc.sigaction(signal.SIGPROF, action, before)
    try:
        with (_thread_timer if sys.platform == "linux" else _process_timer)(period):
            yield
    finally:
        libc.sigaction(signal.SIGPROF, before, None)


@contextmanager
def _thread_timer(period: float) -> Iterator[None]:
    """A thread of ours that sent the signals would displace a worker, and see the wait for it."""
    timers, timer = ctypes.CDLL("librt.so.1", use_errno=True), ctypes.c_void_p()
    event = (ctypes.c_int * 16)(0, 0, signal.SIGPROF, _SIGEV_THREAD_ID, threading.get_native_id())
    if timers.timer_create(time.CLOCK_MONOTONIC, event, ctypes.byref(timer)):
        raise OSError(ctypes.get_errno(), "a profile needs a timer, which the system refused")
    try:
        timers.timer_settime(
            timer, 0, (ctypes.c_long * 4)(*divmod(int(period * 1e9), 10**9) * 2), None
        )
        yield
    finally:
        timers.timer_delete(timer)


@contextmanager
def _process_timer(period: float) -> Iterator[None]:
    before = signal.setitimer(signal.ITIMER_PROF, period, period)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, *before)


@cache
def _handler() -> loader.Library:
    counter, link, stack = _REGISTERS[sys.platform, loader.architecture()]
    indirect = "load ptr, ptr %seventh" if sys.platform == "darwin" else "bitcast ptr %given to ptr"
    text = f"""
    @state = global ptr null
    declare i64 @pthread_self()

    define void @sample(i32 %signal, ptr %information, ptr %given) {{
      %state = load ptr, ptr @state
      %count_at = getelementptr i64, ptr %state, i64 {_COUNT}
      %count = load volatile i64, ptr %count_at
      %fits = icmp ult i64 %count, {_MOST_SAMPLES}
      %wanted = load i64, ptr %state
      %thread = call i64 @pthread_self()
      %is_wanted = icmp eq i64 %thread, %wanted
      %keeps = and i1 %fits, %is_wanted
      br i1 %keeps, label %keep, label %done
    keep:
      %seventh = getelementptr i64, ptr %given, i64 6
      %registers = {indirect}
      %marker_at = getelementptr i64, ptr %state, i64 {_MARKER}
      %counter_at = getelementptr i8, ptr %registers, i64 {counter}
      %link_at = getelementptr i8, ptr %registers, i64 {link}
      %stack_at = getelementptr i8, ptr %registers, i64 {stack}
      %marker = load volatile i64, ptr %marker_at
      %counter = load i64, ptr %counter_at
      %link = load i64, ptr %link_at
      %stack = load ptr, ptr %stack_at
      %rows = getelementptr i64, ptr %state, i64 {_ROWS}
      %row = getelementptr [{_ROW} x i64], ptr %rows, i64 %count
      %second = getelementptr i64, ptr %row, i64 1
      %third = getelementptr i64, ptr %row, i64 2
      %rest = getelementptr i64, ptr %row, i64 3
      store i64 %marker, ptr %row
      store i64 %counter, ptr %second
      store i64 %link, ptr %third
      call void @llvm.memcpy.inline.p0.p0.i64(ptr %rest, ptr %stack, i64 {8 * _STACK_WORDS}, i1 0)
      %next = add i64 %count, 1
      store volatile i64 %next, ptr %count_at
      br label %done
    done:
      ret void
    }}"""
    with loader.LOCK:
        image = loader.target_machine(1).emit_object(loader.parse(text))
        library = loader.Library(image, ["state", "sample"])
    loader.keep_forever(library)
    return library
