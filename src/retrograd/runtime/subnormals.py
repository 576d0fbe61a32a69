"""Gradual underflow for code that another library calls with subnormals flushed, as XLA does."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager

from retrograd.runtime.core import runtime

_KEEP, _SET = ctypes.CFUNCTYPE(ctypes.c_int64), ctypes.CFUNCTYPE(None, ctypes.c_int64)


@contextmanager
def keeping_subnormals() -> Iterator[None]:
    address = runtime().library.address
    mode = _KEEP(address("rg_keep_subnormals"))()
    try:
        yield
    finally:
        _SET(address("rg_set_float_mode"))(mode)
