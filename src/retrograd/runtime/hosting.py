"""Lets compiled code call a pure Python function of arrays, such as SciPy's sparse LU.

A call is a few `foreign` ops that all write one *ticket*, which keeps them in order:

    put(x), for each leaf;  run(number);  get(y), for each result

`run` leaves a status in the ticket, and then the size of each result. Nothing is raised, so a call
may lie beneath an `opaque`, and on any thread.
"""

import ctypes
import hashlib
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from retrograd.ir import ops

# By status, counting from one. Any other exception counts as the last.
ERRORS = IndexError, np.linalg.LinAlgError, ValueError, MemoryError, KeyboardInterrupt, RuntimeError

# Each takes the ticket, some memory and an integer.
PUT, RUN, GET = (
    ops.Routine(f"{ops.NATIVE}python.{name}", "", writes)
    for name, writes in (("put", (0,)), ("run", (0,)), ("get", (0, 1)))
)

Hosted = Callable[[Sequence[Any]], Sequence[Any]]  # from the bytes of leaves to contiguous arrays

_functions: dict[int, Hosted] = {}
_in_transit: dict[int, list[Any]] = {}  # by the address of the ticket


def register(description: str, function: Hosted) -> int:
    """Register a function.

    Gives its number, which is the same in every process, since compiled code goes to disk.
    """
    number = int.from_bytes(hashlib.sha256(description.encode()).digest()[:7])
    _functions[number] = function
    return number


def _put(ticket: int, data: int, size: int) -> None:
    copy = np.empty(size, np.uint8)
    ctypes.memmove(copy.ctypes.data, data, size)
    _in_transit.setdefault(ticket, []).append(copy)


def _run(ticket: int, _: int, number: int) -> None:
    given, words = _in_transit.pop(ticket, []), ctypes.cast(ticket, ctypes.POINTER(ctypes.c_int64))
    if not words[0]:
        found = _in_transit[ticket] = list(_functions[number](given))
        for k, each in enumerate(found):
            words[1 + k] = each.size


def _get(ticket: int, target: int, left: int) -> None:
    """`left` counts the results after this one."""
    if found := _in_transit.get(ticket):
        array = found.pop(0)
        ctypes.memmove(target, array.ctypes.data, array.nbytes)
    if not left:
        _in_transit.pop(ticket, None)


@cache
def _callback(name: str) -> Any:
    step = {"put": _put, "run": _run, "get": _get}[name]

    def guarded(ticket: int, data: int, number: int) -> None:
        try:
            step(ticket, data, number)
        except BaseException as error:  # which ctypes would only print
            fits = [isinstance(error, each) for each in ERRORS[:-1]]
            ctypes.c_int64.from_address(ticket).value = 1 + [*fits, True].index(True)

    return ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)(guarded)


def adapter(symbol: str, name: str) -> str:
    """The LLVM text that defines one of the routines."""
    address, operands = (
        ctypes.cast(_callback(name), ctypes.c_void_p).value,
        "ptr %t, ptr %p, i64 %n",
    )
    return f"""define void @{symbol}({operands}) nounwind {{
        call void inttoptr (i64 {address} to ptr)({operands})
        ret void
    }}"""
