"""Carried values that a loop only updates with one operator, and never otherwise reads."""

from collections import defaultdict
from dataclasses import dataclass

from retrograd.ir import ops
from retrograd.ir.nodes import Op, Value
from retrograd.ir.types import is_reference

# For each update, its operator and the operands where the running value may stand.
_UPDATES = {
    ops.ADD: ("add", (0, 1)),
    ops.SUB: ("add", (0,)),
    ops.FMA: ("add", (2,)),
    ops.MUL: ("mul", (0, 1)),
    ops.MIN: ("min", (0, 1)),
    ops.MAX: ("max", (0, 1)),
    ops.MINIMUM: ("minimum", (0, 1)),
    ops.MAXIMUM: ("maximum", (0, 1)),
}


@dataclass(frozen=True, slots=True)
class Reduction:
    operator: str
    updates: tuple[Op, ...]


def reductions(loop: Op) -> dict[Value, Reduction]:
    """By carried parameter. The updates may lie under branches, selects and inner loops."""
    candidates = [each for each in ops.carried(loop) if not is_reference(each.param.type)]
    if not candidates:
        return {}
    users: dict[Value, list[Op]] = defaultdict(list)
    for op in (loop, *loop.regions[0].walk()):
        for value in {*op.args, *(value for region in op.regions for value in region.yields)}:
            users[value].append(op)
    found = {each.param: _trace(loop, each, users) for each in candidates}
    return {param: reduction for param, reduction in found.items() if reduction is not None}


def _trace(loop: Op, start: ops.Carried, users: dict[Value, list[Op]]) -> Reduction | None:
    running = {start.param}
    involved: dict[Op, None] = {}
    pending = [start.param]
    while pending:
        value = pending.pop()
        for op in users[value]:
            involved[op] = None
            reached = [] if op is loop else _continuations(op, value)
            pending += [each for each in reached if each not in running]
            running.update(reached)
    yields = [value for value in loop.regions[0].yields if value in running]
    involved.pop(loop, None)
    if yields != [start.next] or not all(_only_passes(op, running) for op in involved):
        return None
    updates = tuple(op for op in involved if op.code in _UPDATES)
    operators = {_UPDATES[op.code][0] for op in updates} or {"add"}
    return Reduction(operators.pop(), updates) if len(operators) == 1 else None


def _continuations(op: Op, value: Value) -> list[Value]:
    if op.code in ops.LOOPS:
        passed = (each for each in ops.carried(op) if each.initial is value)
        return [place for each in passed for place in (each.param, each.result)]
    if op.code is ops.IF:
        pairs = (pair for arm in op.regions for pair in zip(arm.yields, op.results, strict=True))
        return [result for source, result in pairs if source is value]
    return [op.result] if op.code in _UPDATES or op.code is ops.SELECT else []


def _only_passes(op: Op, running: set[Value]) -> bool:
    """Whether the op hands on exactly one copy of the running value on every path."""
    held = [index for index, arg in enumerate(op.args) if arg in running]
    if op.code in _UPDATES:
        return len(held) == 1 and held[0] in _UPDATES[op.code][1]
    if op.code is ops.SELECT:
        return held == [1, 2]
    if op.code is ops.IF:
        then, otherwise = ([value in running for value in arm.yields] for arm in op.regions)
        return not held and then == otherwise
    if op.code in ops.LOOPS:
        inner = ops.carried(op)
        yielded = sum(value in running for value in op.regions[0].yields)
        kept = sum(each.initial in running and each.next in running for each in inner)
        return len(held) == yielded == kept
    return False
