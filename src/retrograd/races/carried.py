"""How the values that a parallel loop carries are put together from those of its chunks."""

import math
from collections.abc import Mapping, Sequence
from functools import partial

from retrograd.analysis.dominators import Dominators
from retrograd.analysis.integers.meanings import type_bounds
from retrograd.analysis.reductions import Reduction, reductions
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import Op, Region, Value, const
from retrograd.ir.types import Scalar, Type, is_float
from retrograd.races.messages import ROUNDED_IN_ORDER, restarted_by_nan

LAST = "last"  # in place of an operator: no trip reads the value, so the last chunk's stands


def is_unread(value: Value, body: Region) -> bool:
    regions = (body, *(region for op in body.walk() for region in op.regions))
    return not any(
        value in region.yields or any(value in op.args for op in region.ops) for region in regions
    )


def identity(operator: str, type: Type) -> Value:
    """The value that `operator` leaves every other one unchanged by, down to the sign of zero."""
    assert isinstance(type, Scalar)
    lowest, highest = (-math.inf, math.inf) if is_float(type) else type_bounds(type)
    extremes = {"min": highest, "minimum": highest, "max": lowest, "maximum": lowest}
    return const({"add": -0.0, "mul": 1, **extremes}[operator], type)


class Cells:
    """What a loop carries, put in memory so that all of its trips can run at once."""

    def __init__(self, b: Builder, initial: Sequence[Value], operators: Sequence[str]) -> None:
        self.b, self.operators = b, operators
        self.cells = [b.alloc(value.type, [1]) for value in initial]
        for cell, value in zip(self.cells, initial, strict=True):
            b.store(cell, value, [0])
        self.starts = [  # what each trip begins with
            value if operator == LAST else identity(operator, value.type)
            for value, operator in zip(initial, operators, strict=True)
        ]

    def merge(self, parts: Sequence[Value], trip: Value, count: Value) -> None:
        """Take in what one trip ends with."""
        b = self.b
        for cell, operator, part in zip(self.cells, self.operators, parts, strict=True):
            if operator == LAST:
                b.if_else(b.emit(ops.EQ, trip, b.sub(count, 1)), partial(b.store, cell, part, [0]))
            else:
                how = ops.Accumulation(operator, atomic=True)
                b.emit_all(ops.ACCUMULATE, cell, part, const(0), attr=how)

    def results(self) -> list[Value]:
        return [self.b.load(cell, [0]) for cell in self.cells]


def may_reorder(accumulate: Op) -> bool:
    return accumulate.attr.rounding is not None or not is_float(accumulate.args[1].type)


def merge_operators(loop: Op) -> list[str] | str:
    """The operator for each carried value, or else why the loop must stay serial."""
    reduced, operators = reductions(loop), []
    for each in ops.carried(loop):
        if each.next is each.param or is_unread(each.param, loop.regions[0]):
            operators.append(LAST)
        elif each.param not in reduced:
            return "each iteration needs a value from the one before"
        elif reason := _needs_order(loop, each.param, reduced[each.param]):
            return reason
        else:
            operators.append(reduced[each.param].operator if reduced[each.param].updates else LAST)
    return operators


def _needs_order(loop: Op, param: Value, reduction: Reduction) -> str:
    if not is_float(param.type):
        return ""
    running = {param, *(update.result for update in reduction.updates)}
    sources = Dominators(loop.regions[0]).sources
    for update in reduction.updates:
        if update.code in (ops.ADD, ops.SUB) and update.attr is None:
            return ROUNDED_IN_ORDER
        if update.code in (ops.MIN, ops.MAX) and _passed_on(update.args[1], sources) in running:
            return restarted_by_nan(update.code.name)
    return ""


def _passed_on(value: Value, sources: Mapping[Value, Sequence[Value]]) -> Value:
    """One value that reaches this one unchanged, through branches, selects and loops."""
    while value in sources or (value.op and value.op.code is ops.SELECT):
        value = value.op.args[1] if value.op and not value.op.regions else sources[value][0]
    return value
