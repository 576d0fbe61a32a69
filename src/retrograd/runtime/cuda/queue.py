"""What compiled host code needs in order to launch, send and reuse buffers by itself.

A step of a time loop then runs no Python. `native/device.ll` is the other side.
"""

import ctypes
from functools import cache
from typing import Any

from retrograd.runtime.core import runtime
from retrograd.runtime.cuda.streams import Buffer

SPARES = 64
_Word = ctypes.c_uint64


class _Spare(ctypes.Structure):
    _fields_ = (("owner", _Word), ("address", _Word), ("size", _Word))


class Queue(ctypes.Structure):
    _fields_ = (
        ("entry_points", _Word * 3),
        ("stream", _Word),
        ("status", _Word),
        ("unchecked", _Word),
        ("most_unchecked", _Word),
        ("handles", ctypes.POINTER(_Word)),
        ("spares", _Spare * SPARES),
    )
    _latest = 0  # of the spares

    def adopt(self, buffer: Buffer, size: int) -> int:
        """An owner for compiled code to hold, or null. It displaces the oldest spare."""
        if owner := int(_native("rg_adopt", _Word, ctypes.py_object)(buffer)):
            self._latest = (self._latest + 1) % SPARES
            spare = self.spares[self._latest]
            _let_go(spare)
            _native("rg_retain", None, _Word)(owner)
            spare.owner, spare.address, spare.size = owner, buffer.address, size
        return owner

    def drop_idle_spares(self) -> None:
        for spare in self.spares:
            if spare.owner and _Word.from_address(spare.owner).value == 1:
                _let_go(spare)

    def drop_spares(self) -> None:
        for spare in self.spares:
            _let_go(spare)


def _let_go(spare: _Spare) -> None:
    if owner := spare.owner:
        spare.owner = 0
        _native("rg_release", None, _Word)(owner)


@cache
def _native(symbol: str, result: Any, parameter: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, parameter)(runtime().library.address(symbol))
