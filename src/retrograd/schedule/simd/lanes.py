"""Values with a lane for each of several trips."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce

from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import Const, Value, const
from retrograd.ir.types import Scalar, element_of


def is_vector(value: Value) -> bool:
    return isinstance(value.type, Scalar) and value.type.lanes > 1


@dataclass(frozen=True, slots=True)
class Lanes:
    b: Builder
    count: int

    def lane(self, value: Value, k: int) -> Value:
        """A uniform value is the same in every lane."""
        if not is_vector(value):
            return value
        if isinstance(value, Const):
            return const(value.value, element_of(value.type).with_lanes(1))
        if value.op is not None and value.op.code is ops.PACK:
            return value.op.args[k]
        return self.b.emit(ops.EXTRACT, value, attr=k)

    def each(self, value: Value) -> list[Value]:
        return [self.lane(value, k) for k in range(self.count)]

    def split(self, *values: Value) -> list[list[Value]]:
        """These values in each lane."""
        return [[self.lane(value, k) for value in values] for k in range(self.count)]

    def map(self, function: Callable[..., Value], *values: Value) -> Value:
        """A function of scalars, emitted for each lane."""
        return self.b.emit(ops.PACK, *[function(*each) for each in self.split(*values)])

    def spread(self, value: Value) -> Value:
        return self.b.coerce(value, element_of(value.type).with_lanes(self.count))

    def any(self, mask: Value) -> Value:
        return self.b.emit(ops.TOTAL, mask) if is_vector(mask) else mask

    def where(self, mask: Value, then: Value, otherwise: Value) -> Value:
        return self.b.emit(ops.SELECT, mask, then, otherwise)

    def first(self, mask: Value, value: Value) -> Value:
        """The value in the lowest lane of a mask that is not empty."""
        if not is_vector(value):
            return value
        *lower, (_, found) = self.split(mask, value)
        for active, each in reversed(lower):
            found = self.where(active, each, found)
        return found

    def greatest(self, mask: Value, count: Value) -> Value:
        """The greatest of a count over a mask, and at least zero."""
        if not is_vector(count):
            return count
        counts = (self.where(on, each, const(0)) for on, each in self.split(mask, count))
        return self.b.emit(ops.MAX, reduce(partial(self.b.emit, ops.MAX), counts), 0)
