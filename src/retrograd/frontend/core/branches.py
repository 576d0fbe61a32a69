"""Branches, and the merging of variables and jumps where their arms meet.

The IR has no jumps. So a piece of code gives a `Flow`: the ways in which it may have ended,
each with a flag, and the variables that are still wanted. What follows runs under `if`.

Note [Exceptions]. A check that fails leaves the whole program. So an exception that some `try` is
catching is a jump instead, and its value a variable. It can begin in the middle of an expression,
which then goes on inside the arm of an `if`, a *detour*, until the end of the statement:

    try:                        ok = i < n
        y = 2 * a[i]            raised, y = if(ok) { false, 2 * a[i] } { true, y }
    except IndexError: ...      if(raised) { ... }

A function that is called in there returns what it raised along with its result.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum, auto
from functools import reduce
from typing import Any

from retrograd.frontend.core.conversions import widen
from retrograd.frontend.core.frame import Attempt, Catching, Frame, IrFunction, PathEnds
from retrograd.frontend.core.values import Number, Object, assemble, deferred, kind_of
from retrograd.ir import ops
from retrograd.ir.builder import Block, Builder
from retrograd.ir.nodes import FALSE, TRUE, Const, OpCode, Value, zero
from retrograd.ir.types import Scalar, is_float
from retrograd.language.errors import CompileError, Unsupported
from retrograd.trees.kinds import Static

RESULT = "<result>"  # the variable that `return` assigns
RAISED = "<raised>"  # the one that holds the exception, on the way to its handler
_CHOICE = "<choice>"


class Way(Enum):
    """How a piece of code ended."""

    ONWARD = auto()
    CONTINUE = auto()
    BREAK = auto()
    RETURN = auto()
    RAISE = auto()


@dataclass(frozen=True, slots=True)
class Flow:
    """Exactly one flag in `ways` is true. With no ways, the code always raises."""

    ways: dict[Way, Value]
    variables: dict[str, Object]

    def __post_init__(self) -> None:
        for way in [way for way, flag in self.ways.items() if flag is FALSE]:
            del self.ways[way]
        if len(self.ways) == 1:
            self.ways.update(dict.fromkeys(self.ways, TRUE))

    def without(self, way: Way) -> Flow:
        """The flow on the paths that did not end this way."""
        return Flow({w: flag for w, flag in self.ways.items() if w is not way}, self.variables)

    def landing(self, b: Builder, way: Way) -> Flow:
        """The flow at the target of a jump, where paths that took it go onward again."""
        if way not in self.ways:
            return self
        ways = dict(self.ways)
        ways[Way.ONWARD] = b.emit(ops.OR, ways.get(Way.ONWARD, FALSE), ways.pop(way))
        return Flow(ways, self.variables)


def leave(frame: Frame, way: Way, live: int) -> Flow:
    """End here, keeping only the variables in `live`."""
    holds = frame.scope.liveness.holds
    return Flow({way: TRUE}, {n: v for n, v in frame.variables.items() if holds(live, n)})


def attempt(
    frame: Frame, code: Callable[[], Flow], deeper: int = 0, catching: Catching | None = None
) -> Flow:
    """Run code, which is so many blocks deeper than the code around it, and close its detours."""
    b, unit = frame.b, frame.unit
    current = Attempt(frame, len(b.blocks), unit.caught(deeper) if catching is None else catching)
    unit.attempts.append(current)
    try:
        flow = code()
    except PathEnds:
        flow = Flow({}, {})
    except BaseException:
        del b.blocks[current.depth :]
        raise
    finally:
        unit.attempts.pop()
    for passes, variables in reversed(current.detours):
        block, raised = b.blocks.pop(), Flow({Way.RAISE: TRUE}, variables)
        if passes is FALSE:
            flow = raised
        else:
            blocks = [block, b.block(conditional=True)]
            flow = _merge(frame, passes, blocks, [flow, raised], variables)
    return flow


def divert(unit: IrFunction, passes: Value, exception: Object) -> None:
    """Go on only where `passes` holds. Elsewhere jump to the handler, with this exception."""
    if passes is not TRUE:
        b, current = unit.builder, unit.attempts[-1]
        kept = leave(current.frame, Way.RAISE, 0).variables
        current.detours.append((passes, {**kept, RAISED: exception}))
        b.blocks.append(b.block(conditional=True))
    if passes is FALSE:
        raise PathEnds


@contextmanager
def speculating(frame: Frame) -> Iterator[None]:
    """A refusal in here leaves no trace, so that another way can be tried."""
    b, variables, at, node = frame.b, dict(frame.variables), frame.b.at, frame.node
    block, depth = b.blocks[-1], len(b.blocks)
    size, known = len(block.ops), len(block.known)
    detours = frame.unit.attempts[-1].detours if frame.unit.attempts else []
    taken = len(detours)
    try:
        with frame.functions.tentatively():
            yield
    except CompileError:
        del b.blocks[depth:], block.ops[size:], detours[taken:]
        while len(block.known) > known:
            block.known.popitem()
        frame.variables, b.at, frame.node = variables, at, node
        raise


class CatchingBuilder(Builder):
    """A builder that turns the checks which are being caught into detours."""

    unit: IrFunction

    def _report(self, code: OpCode, args: tuple[Value, ...], attr: Any) -> None:
        catching = self.unit.caught()
        if code is ops.CHECK_INDEX and issubclass(IndexError, catching):
            index, extent = args
            inside = self.emit(ops.LE, self.sub(0, extent), index), self.emit(ops.LT, *args)
            message = ops.INDEX_FAILURE.replace("{axis}", str(attr))
            self.check(self.emit(ops.AND, *inside), IndexError, message, *args)
        elif code is ops.CHECK and is_caught(attr.exception, catching):
            text = deferred(str, str.format, [Static(attr.message), *map(Number, args[1:])])
            divert(self.unit, args[0], deferred(attr.exception, attr.exception, [text]))
        else:
            super()._report(code, args, attr)


def is_caught(failure: type[BaseException], catching: Catching) -> bool:
    return issubclass(failure, catching) and not issubclass(failure, Warning | Unsupported)


def resume(frame: Frame, flow: Flow, code: Callable[[], Flow]) -> Flow:
    """Run `code` on the paths that went onward."""
    if Way.ONWARD not in flow.ways:
        return flow
    frame.variables = flow.variables
    return branch(frame, flow.ways[Way.ONWARD], code, lambda: flow.without(Way.ONWARD))


def choose(
    frame: Frame, condition: Value, then: Callable[[], Object], otherwise: Callable[[], Object]
) -> Object:
    """A conditional expression."""

    def arm(code: Callable[[], Object]) -> Flow:
        value = code()
        return Flow({Way.ONWARD: TRUE}, {**frame.variables, _CHOICE: value})

    flow = branch(frame, condition, lambda: arm(then), lambda: arm(otherwise))
    frame.variables = flow.variables
    if Way.RAISE in flow.ways:
        divert(frame.unit, flow.ways.get(Way.ONWARD, FALSE), frame.variables.pop(RAISED))
    if not flow.ways:
        raise PathEnds
    return frame.settled(frame.variables.pop(_CHOICE), "this expression")


def branch(
    frame: Frame, condition: Value, then: Callable[[], Flow], otherwise: Callable[[], Flow]
) -> Flow:
    """An `if`. Where the condition is known, the other arm is not even looked at."""
    if isinstance(condition, Const):
        return attempt(frame, then if condition.value else otherwise)
    b, variables, at = frame.b, frame.variables, frame.b.at
    blocks, flows = [], []
    for code in (then, otherwise):
        frame.variables = dict(variables)
        with b.inside(b.block(conditional=True)) as block:
            flows.append(attempt(frame, code, deeper=1))
        blocks.append(block)
        b.at = at
    return _merge(frame, condition, blocks, flows, variables)


def _merge(
    frame: Frame,
    condition: Value,
    blocks: list[Block],
    flows: list[Flow],
    before: dict[str, Object],
) -> Flow:
    b = frame.b
    ways = [way for way in Way if any(way in flow.ways for flow in flows)]
    merged, kinds = {}, {}
    for name in {**flows[0].variables, **flows[1].variables}:
        values = [flow.variables[name] for flow in flows if flow.ways and name in flow.variables]
        if len(values) == 2 and values[0] is values[1]:
            merged[name] = values[0]
        elif values:
            kinds[name] = reduce(frame.join, map(kind_of, values))

    yields: list[list[Value | None]] = []
    for block, flow in zip(blocks, flows, strict=True):
        held: list[Value | None] = [
            flow.ways.get(way, FALSE) if flow.ways else None for way in ways
        ]
        with b.inside(block):
            for name, kind in kinds.items():
                value = flow.variables.get(name) if flow.ways else None
                # An arm that raises leaves a number as it was, so that a sum is still a sum.
                old = before.get(name)
                if not flow.ways and isinstance(old, Number) and kind_of(old) == kind:
                    value = old
                held += [None if value is None else each for each in widen(frame, value, kind)]
        yields.append(held)

    results = iter(_emit_if(b, condition, blocks, list(zip(*yields, strict=True))))
    flags = {way: next(results) for way in ways}
    return Flow(flags, merged | {name: assemble(kind, results) for name, kind in kinds.items()})


def _emit_if(
    b: Builder, condition: Value, blocks: list[Block], pairs: list[tuple[Value | None, ...]]
) -> list[Value]:
    """The value of each pair after the arms meet. None marks the side where it is dead."""
    for block, passes in zip(blocks, (b.emit(ops.NOT, condition), condition), strict=True):
        _lift_failure(b, block, passes)
    empty = not any(block.ops for block in blocks)
    known: list[Value | None] = []
    yields: list[list[Value]] = [[], []]
    for pair in pairs:
        live = [value for value in pair if value is not None]
        type = live[0].type
        outside = all(value.depth < blocks[0].depth for value in live)
        if outside and live[0] is live[-1]:
            known.append(live[0])
        elif outside and isinstance(type, Scalar) and (empty or not is_float(type)):
            known.append(b.emit(ops.SELECT, condition, *live))
        else:
            known.append(None)
            for arm, value in zip(yields, pair, strict=True):
                arm.append(value or zero(type))
    regions = [block.close(arm) for block, arm in zip(blocks, yields, strict=True)]
    results = iter(b.branch(condition, *regions) if yields[0] or not empty else ())
    return [value or next(results) for value in known]


def _lift_failure(b: Builder, block: Block, passes: Value) -> None:
    """Turn an arm that only raises into a plain check, which later passes read as a fact."""
    if len(block.ops) == 1 and (op := block.ops[0]).code is ops.CHECK and op.args[0] is FALSE:
        at, b.at = b.at, op.at
        b.emit_all(ops.CHECK, passes, *op.args[1:], attr=op.attr)
        b.at = at
        block.ops.clear()
