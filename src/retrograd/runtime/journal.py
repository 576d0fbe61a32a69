"""Carries out the `perform` ops of a call, each exactly once. See Note [Exactly once]."""

import ctypes
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import count, islice
from typing import Any

import numpy as np

from retrograd.ir import ops
from retrograd.ir.ops.calls import READ_CLOCK
from retrograd.ir.types import Array, Type, dtype_of

_WORD = 8
CLOCKS = "time", "perf_counter", "monotonic", "process_time"  # by the number that READ_CLOCK takes


@dataclass(frozen=True, slots=True)
class Action:
    """A Python function of these leaves. Each array follows its own extents among the operands."""

    function: Callable[[list[Any]], object]
    types: tuple[Type, ...]


@dataclass(slots=True)
class Journal:
    """How many of its actions one call has performed, in however many runs of its code."""

    actions: Sequence[Action]
    done: float = 0

    def mute(self) -> None:
        """Perform no more, since the user has made this call already, or has not asked for it."""
        self.done = math.inf

    def run(self, function: Callable[..., Any], *args: Any) -> Any:
        token = _current.set(_Run(self))
        try:
            return function(*args)
        finally:
            _current.reset(token)


@dataclass(slots=True)
class _Run:
    journal: Journal
    reached: int = 0
    muted: int = 0


_current: ContextVar[_Run | None] = ContextVar("run", default=None)


def perform(row: int) -> None:
    """Called from compiled code, with the address of the action's number and its operands."""
    words, run = count(row, _WORD), _current.get()
    number = ctypes.c_int64.from_address(next(words)).value
    if number == READ_CLOCK:
        cell, clock = (ctypes.c_int64.from_address(at).value for at in islice(words, 2))
        ctypes.c_int64.from_address(cell).value = getattr(time, f"{CLOCKS[clock]}_ns")()
        return
    if run is None:  # a reverse sweep on its own
        return
    if number in (ops.MUTE, ops.UNMUTE):
        run.muted += 1 if number == ops.MUTE else -1
    elif not run.muted:
        run.reached += 1
        if run.reached > run.journal.done:
            run.journal.done, action = run.reached, run.journal.actions[number]
            token = _current.set(None)  # the action may call compiled code itself
            try:
                action.function([_read(type, words) for type in action.types])
            finally:
                _current.reset(token)


def _read(type: Type, words: Iterator[int]) -> Any:
    """A copy of the next leaf."""
    dtype = dtype_of(type)
    if not isinstance(type, Array):
        return np.frombuffer(ctypes.string_at(next(words), dtype.itemsize), dtype)[0]
    *shape, data = (ctypes.c_int64.from_address(at).value for at in islice(words, type.rank + 1))
    contents = ctypes.string_at(data, math.prod(shape) * dtype.itemsize)
    return np.frombuffer(contents, dtype).reshape(shape).copy()
