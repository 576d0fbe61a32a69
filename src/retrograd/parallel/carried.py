"""How the values that a parallel loop carries are put together from those of its chunks."""

import math
from collections.abc import Mapping, Sequence

from retrograd.analysis.outline import Outline
from retrograd.analysis.reductions import Reduction, reductions
from retrograd.analysis.symbols import type_bounds
from retrograd.ir import ops
from retrograd.ir.nodes import Op, Region, Value, const
from retrograd.ir.types import Scalar, Type, is_float
from retrograd.parallel.messages import ROUNDED_IN_ORDER, restarted_by_nan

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
    sources = Outline(loop.regions[0]).sources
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
