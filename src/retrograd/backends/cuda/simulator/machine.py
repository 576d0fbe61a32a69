"""The state that simulated threads share with Python. `threads.ll` describes each field."""

import ctypes
from enum import IntEnum
from typing import Any, TypeAlias

import numpy as np

from retrograd.runtime.context import CONTEXT_BYTES, WORD

Integers: TypeAlias = np.ndarray[Any, np.dtype[np.int64]]

CONTEXT_WORDS = CONTEXT_BYTES // WORD
POISON = 0xFF  # each byte of shared memory, until it is written: a float is NaN


class Site(IntEnum):
    """The sites that are not ops. Those that are have numbers from zero."""

    UNSTARTED = -1
    FINISHED = -2
    FAILED = -3
    ALLOCATION = -4


class Machine(ctypes.Structure):
    _fields_ = (
        ("context", ctypes.c_int64 * CONTEXT_WORDS),
        *(
            (name, ctypes.c_int64)
            for name in (
                *("launch", "block", "width", "thread", "round", "shared", "stops"),
                *("frames", "frame_size", "stack", "log", "logged", "capacity", "drain"),
            )
        ),
    )


# The columns of the log.
ADDRESS, BYTES, SITE, THREAD, ROUND = COLUMNS = range(5)
