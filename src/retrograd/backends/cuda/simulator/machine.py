"""The state that simulated threads share with Python. `threads.ll` describes each field."""

import ctypes
from enum import IntEnum
from typing import Any, TypeAlias

import numpy as np

from retrograd.runtime.context import CONTEXT_BYTES, WORD

Integers: TypeAlias = np.ndarray[Any, np.dtype[np.int64]]

CONTEXT_WORDS = CONTEXT_BYTES // WORD
DEVICE_BIT = 1 << 55  # set in each address on the device, so that the host cannot use one
POISON = 0xFF  # each byte of new memory, until it is written: a float is NaN


class Site(IntEnum):
    """The sites that are not ops. Those that are have numbers from zero."""

    UNSTARTED = -1
    FINISHED = -2
    INTERRUPTED = -3


class Machine(ctypes.Structure):
    _fields_ = (
        ("context", ctypes.c_int64 * CONTEXT_WORDS),
        *(
            (name, ctypes.c_int64)
            for name in (
                *("parameters", "block", "width", "thread", "round", "shared", "stops"),
                *("frames", "frame_size", "stack", "log", "logged", "capacity", "drain"),
                "stray",
            )
        ),
    )


# The columns of the threads' stops.
WHERE, OFFER = range(2)
# The columns of the log.
ADDRESS, BYTES, SITE, THREAD, ROUND = COLUMNS = range(5)
