"""Gives each kept value a place. Tapes are ordinary arrays, so derivatives can nest.

A row of a tape is one frame's stack, whose depth is a constant. A loop's tape has a row for each
trip. It takes in the loops around it for as long as their trip counts can be known beforehand,
and is allocated once, at the launch of the outermost. The tape is then itself a value to keep, one
level further out. Only the tape of a `while` grows: it doubles when it is full.
"""

import time
from collections import defaultdict
from dataclasses import dataclass, field

from retrograd.analysis.emitted_bounds import Ranges
from retrograd.autodiff.reverse.planner import SupplyPlan, in_parallel_replay, scope_loops
from retrograd.autodiff.reverse.primal import Primal
from retrograd.autodiff.reverse.tapes.forecast import can_forecast
from retrograd.autodiff.reverse.tapes.slots import Stack, frame_stacks
from retrograd.ir import ops
from retrograd.ir.nodes import Const, Op, Region, Value, const
from retrograd.ir.types import I64, Array, Type

SEPARATE_TAPES = 3  # more values than this of one type share rows, to spare the prefetcher
SMALL_COUNT = 16


@dataclass(frozen=True, eq=False)
class Ragged:
    """Stand-ins for a nest whose rows are counted beforehand and laid end to end."""

    starts: Value  # the table, by trip of the outer loops
    total: Value
    start: Value  # its entry for this launch of the innermost loop


@dataclass(frozen=True, eq=False)
class Tape:
    nest: tuple[Op, ...]  # outermost first, and only that one can be a `while`; empty for one row
    stack: Stack
    array: Value  # stands in for the array
    ragged: Ragged | None

    @property
    def row(self) -> list[Value]:
        """The extents of one row."""
        return [const(self.stack.depth)] if len(self.stack.slots) > 1 else []

    @property
    def trips(self) -> list[Value]:
        return [loop.regions[0].params[0] for loop in self.nest]


@dataclass
class TapeLayout:
    tape_of: dict[Value, Tape] = field(default_factory=dict)
    taped: dict[Region, list[Value]] = field(default_factory=lambda: defaultdict(list))
    # Where each tape is allocated: before a loop, or at the start of a scope.
    before: dict[Op | Region, list[Tape]] = field(default_factory=lambda: defaultdict(list))
    # What a scope's own region defines needs no tape.
    direct: dict[Region, list[Value]] = field(default_factory=lambda: defaultdict(list))
    ragged: dict[Op, Tape] = field(default_factory=dict)  # one of each ragged innermost loop's
    stack_seconds: float = 0.0


def lay_out(primal: Primal, plan: SupplyPlan, body: Region) -> TapeLayout:
    layout, nesting = TapeLayout(), primal.nesting
    scopes = {body, *(loop.regions[0] for loop in plan.replays)}

    def place(value: Value, region: Region) -> None:
        (layout.direct if region in scopes else layout.taped)[region].append(value)

    for value, region in plan.kept.items():
        place(value, region)
    loops = [op for op in body.walk() if op.code in ops.LOOPS]
    for frame in [*(loop.regions[0] for loop in reversed(loops)), body]:  # inner ones first
        start = time.perf_counter()
        stacks = frame_stacks(frame, layout.taped)
        layout.stack_seconds += time.perf_counter() - start
        if not stacks:
            continue
        nest, is_ragged = (
            ((), False) if frame in scopes else _nest(primal, plan, nesting.owner[frame])
        )
        home = nesting.home[nest[0]] if nest else frame
        ragged = None
        if is_ragged:
            ragged = Ragged(Value(Array(I64, (None,) * (len(nest) - 1))), Value(I64), Value(I64))
            place(ragged.starts, home)
        for type, whole in stacks.items():
            for stack in _parted(whole) if nest else [whole]:
                tape = _tape(nest, stack, type, ragged)
                layout.tape_of.update(dict.fromkeys(stack.slots, tape))
                layout.before[nest[0] if nest else frame].append(tape)
                place(tape.array, home)
        if ragged:
            layout.ragged[nest[-1]] = tape
    return layout


def _parted(stack: Stack) -> list[Stack]:
    """A few values get a tape each, which a vectorised loop writes best."""
    if stack.depth == len(stack.slots) <= SEPARATE_TAPES:
        return [Stack({value: 0}, 1) for value in stack.slots]
    return [stack]


def _tape(nest: tuple[Op, ...], stack: Stack, type: Type, ragged: Ragged | None) -> Tape:
    if max(stack.slots.values()) >= stack.depth:
        raise AssertionError(f"a stack of depth {stack.depth} would overflow")
    row = [ops.static_extent(const(stack.depth))] if len(stack.slots) > 1 else []
    return Tape(
        nest, stack, Value(Array(type, (*[None] * (1 if ragged else len(nest)), *row))), ragged
    )


def _nest(primal: Primal, plan: SupplyPlan, loop: Op) -> tuple[tuple[Op, ...], bool]:
    """The loops that share the tape of `loop`, and whether their rows must be counted."""
    nesting = primal.nesting
    nest: tuple[Op, ...] = (loop,)
    ragged = False
    stale = {array for replay in plan.replays.values() for array in replay.private}
    short_lived = in_parallel_replay(primal, plan, nesting.home[loop])
    for outer in scope_loops(primal, plan, nesting.home[loop]):
        if nest[0].code is ops.WHILE:
            break
        counts = [each.args[0] for each in nest]
        small = all(isinstance(count, Const) and count.value <= SMALL_COUNT for count in counts)
        # Rows for a branch that is rarely taken would be wasted, and large rows slow to copy.
        unconditional = nesting.home[nest[0]] is outer.regions[0]
        if not small and not (unconditional and (outer.code is ops.FOR or short_lived)):
            break
        widths = list(map(Ranges(outer, nesting).width, counts))
        if None in widths[:-1]:
            break
        # A short-lived tape can afford the slack of a bound; counting would cost more.
        if ragged or widths[-1] is None or (widths[-1] and not short_lived):
            if outer.code is ops.WHILE or not can_forecast(primal, (outer, *nest), stale):
                break
            ragged = True
        nest = (outer, *nest)
    return nest, ragged
