"""Counts the trips of a ragged loop nest before it runs, so that its tape is allocated once.

The inner loop of a triangular nest, or of one like `range(start[i], start[i + 1])`, gets exactly
the rows that it needs. A table says where the rows of each of its launches begin.
"""

from collections.abc import Callable, Container, Sequence

from retrograd.analysis.nesting import is_outside
from retrograd.autodiff.reverse.primal import Primal
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import Effect, Op, Value, const, zero
from retrograd.ir.types import Array, is_reference


def can_forecast(primal: Primal, nest: Sequence[Op], stale: Container[Value]) -> bool:
    """Whether the counts follow from the counters and from memory that stays as it is.

    A replay cannot read the `stale` arrays themselves.
    """
    known = {loop.regions[0].params[0] for loop in nest[:-1]}
    pending = [loop.args[0] for loop in nest]
    while pending:
        if (value := pending.pop()) in known or is_outside(value, nest[0]):
            continue
        if (op := value.op) is None or is_reference(value.type):
            return False
        if op.code is ops.LOAD:
            array = op.args[0]
            if not isinstance(array.type, Array) or array in stale:
                return False
            if primal.aliases.changes(nest[0], array) or primal.aliases.may_be_missing(array):
                return False
        elif op.code.effect is not Effect.NONE:
            return False
        known.add(value)
        pending += op.args
    return True


def count_rows(
    b: Builder, nest: Sequence[Op], outside: Callable[[Value], Value], starts: Value
) -> Value:
    """Fill in `starts`, which has an element for each trip of the outer loops; give the total."""
    known: dict[Value, Value] = {}

    def evaluate(value: Value) -> Value:
        if is_outside(value, nest[0]):
            return outside(value)
        if value not in known:
            assert value.op is not None
            op, args = value.op, list(map(evaluate, value.op.args))
            is_load = op.code is ops.LOAD
            known[value] = _load(b, *args) if is_load else b.emit(op.code, *args, attr=op.attr)
        return known[value]

    def count(trips: tuple[Value, ...], total: Value) -> Value:
        loop = nest[len(trips)]
        if loop is nest[-1]:
            b.store(starts, total, trips)
            return b.add(total, b.emit(ops.MAX, evaluate(loop.args[0]), 0))

        def trip(counter: Value, total: Value) -> list[Value]:
            known[loop.regions[0].params[0]] = counter
            return [count((*trips, counter), total)]

        return b.for_loop(evaluate(loop.args[0]), [total], trip)[0]

    return count((), const(0))


def _load(b: Builder, array: Value, *indices: Value) -> Value:
    """An index out of range gives zero: the nest itself will raise before it needs that count."""
    element = ops.array_type(array).element
    loaded = b.if_else(
        b.in_range(array, indices), lambda: [b.load(array, indices)], lambda: [zero(element)]
    )
    return loaded[0]
