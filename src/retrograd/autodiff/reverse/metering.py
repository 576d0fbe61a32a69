"""Counts the bytes that tapes take, as they are allocated, against a budget.

The count is ordinary IR. Where nothing tests it or reports it, it is dead code.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import Value, const
from retrograd.ir.types import I64, Array, Record, Scalar, Type

METER = Record((I64, I64))  # a profile knows a meter's memory by this very object
_USED, _TRANSIENT = const(0), const(1)
_TOO_SMALL = (
    "the gradient needs at least {0} bytes for its tapes, and its budget is {1}; "
    "pass a larger memory="
)


class TapeOverflow(MemoryError):
    """The tapes would exceed their budget."""


class Meter:
    """A count of bytes, for a scope that frees its tapes together.

    With no `limit` it only counts.
    """

    def __init__(self, b: Builder, limit: Value | None, excuse: str = "") -> None:
        self.b = b
        self.limit = limit
        self._message = _TOO_SMALL + excuse.replace("{", "{{").replace("}", "}}")
        self._cell = b.record(METER)

    def used(self) -> Value:
        return self.b.load(self._cell, [_USED])

    def peak(self) -> Value:
        return self.b.add(self.used(), self.b.load(self._cell, [_TRANSIENT]))

    def available(self) -> Value:
        assert self.limit is not None
        return self.b.sub(self.limit, self.used())

    def charge(self, size: Value) -> None:
        self.b.accumulate(self._cell, size, [_USED])

    def refund(self, size: Value) -> None:
        self.note_transient(size)
        self.charge(self.b.emit(ops.NEG, size))

    def note_transient(self, size: Value) -> None:
        """Bytes that are held for a while, on top of those that are used at the end."""
        self.b.emit_all(ops.ACCUMULATE, self._cell, size, _TRANSIENT, attr=ops.Accumulation("max"))

    def require(self, more: Value = const(0)) -> None:  # noqa: B008
        if self.limit is not None:
            total = self.b.add(self.used(), more)
            self.b.check(
                self.b.emit(ops.LE, total, self.limit),
                TapeOverflow,
                self._message,
                total,
                self.limit,
            )


def size_of(type: Type) -> int:
    """The bytes of one element of this type."""
    match type:
        case Scalar():
            return type.bits // 8 * type.lanes
        case Array():
            return 16 * (1 + type.rank)
    return 8


def bytes_for(b: Builder, type: Type, extents: Sequence[Value]) -> Value:
    """What an `alloc` of this type and these extents takes."""
    if isinstance(type, Record):
        return const(sum(map(size_of, type.fields)))
    assert isinstance(type, Array)
    return reduce(b.mul, [*extents, const(size_of(type.element))])


def bytes_of(b: Builder, *arrays: Value) -> Value:
    return reduce(b.add, [const(0), *(bytes_for(b, each.type, b.shape(each)) for each in arrays)])
