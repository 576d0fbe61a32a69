"""Gives each kept value a place. Tapes are ordinary arrays, so derivatives can nest.

A loop's tape has a row for each trip. It takes in the loops around it for as long as their trip
counts can be bounded beforehand, and is allocated once before the outermost of them. The tape is
then itself a value to keep, one level further out. A `while` doubles its tape when it is full.
"""

from collections import defaultdict
from dataclasses import dataclass, field

from retrograd.analysis.ranges import Ranges
from retrograd.autodiff.reverse.planner import Plan, scope_loops
from retrograd.autodiff.reverse.primal import Primal
from retrograd.ir import ops
from retrograd.ir.nodes import Const, Op, Region, Value
from retrograd.ir.types import LARGEST_STATIC_EXTENT, Array, Type

SEPARATE_TAPES = 3  # more values than this of one type share rows, to spare the prefetcher
SMALL_COUNT = 16


@dataclass(frozen=True, eq=False)
class Tape:
    nest: tuple[Op, ...]  # outermost first; only that one can be a `while`
    members: tuple[Value, ...]
    array: Value  # stands in for the array

    def indices(self, member: Value) -> list[Value | int]:
        trips = [loop.regions[0].params[0] for loop in self.nest]
        return [*trips, *([self.members.index(member)] if len(self.members) > 1 else [])]


@dataclass
class Layout:
    tape_of: dict[Value, Tape] = field(default_factory=dict)
    taped: dict[Region, list[Value]] = field(default_factory=lambda: defaultdict(list))
    before: dict[Op, list[Tape]] = field(default_factory=lambda: defaultdict(list))
    # Values outside every loop of their scope need no tape. They are listed under the scope's
    # region and under each branch arm that they must be handed out of.
    handed_out: dict[Region, list[Value]] = field(default_factory=lambda: defaultdict(list))


def lay_out(primal: Primal, plan: Plan, body: Region) -> Layout:
    layout = Layout()
    waiting: dict[Op, dict[Type, list[Value]]] = defaultdict(lambda: defaultdict(list))

    def place(value: Value, region: Region) -> None:
        if loops := scope_loops(primal, plan, region):
            layout.taped[region].append(value)
            waiting[loops[0]][value.type].append(value)
            return
        layout.handed_out[region].append(value)
        while (owner := primal.nesting.owner.get(region)) is not None and owner.code is ops.IF:
            region = primal.nesting.home[owner]
            layout.handed_out[region].append(value)

    for value, region in plan.kept.items():
        place(value, region)
    for loop in reversed(list(body.walk())):  # inner loops first
        if loop not in waiting:
            continue
        nest = _nest(primal, plan, loop)
        for type, values in waiting[loop].items():
            for members in [values] if len(values) > SEPARATE_TAPES else ([v] for v in values):
                width = (len(members) if len(members) <= LARGEST_STATIC_EXTENT else None,)
                extents = (None,) * len(nest) + (width if len(members) > 1 else ())
                tape = Tape(nest, tuple(members), Value(Array(type, extents)))
                layout.tape_of.update(dict.fromkeys(members, tape))
                layout.before[nest[0]].append(tape)
                place(tape.array, primal.nesting.home[nest[0]])
    return layout


def _nest(primal: Primal, plan: Plan, loop: Op) -> tuple[Op, ...]:
    nesting = primal.nesting
    nest: tuple[Op, ...] = (loop,)
    outer_loops = scope_loops(primal, plan, nesting.home[loop])
    replayed = len(outer_loops) < len(nesting.loops(nesting.home[loop]))
    for outer in outer_loops:
        if nest[0].code is ops.WHILE:
            break
        counts = [each.args[0] for each in nest]
        small = all(isinstance(count, Const) and count.value <= SMALL_COUNT for count in counts)
        # Rows for a branch that is rarely taken would be wasted, and large rows slow to copy.
        unconditional = nesting.home[nest[0]] is outer.regions[0]
        if not small and not (unconditional and (outer.code is ops.FOR or replayed)):
            break
        ranges = Ranges(outer, nesting)
        if any(ranges.width(count) is None for count in counts):
            break
        nest = (outer, *nest)
    return nest
