"""Gives each kept value a place. Tapes are ordinary arrays, so derivatives can nest.

Note [Tiers]. The depth of a loop's tape decides where it lies; see Note [Three stacks].

    fixed    Bounded and small: one array for the scope, on the stack or in the caller's frame.
    launch   It takes in the loops around it for as long as their counts can be known beforehand,
             and is allocated at the launch of the outermost. Then it is itself a value to keep.
    growing  The same beneath a `while`: it doubles when it is full.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

from retrograd.analysis.emitted_bounds import Ranges
from retrograd.analysis.flow import reachable_functions
from retrograd.autodiff.reverse.adjoints import Draft
from retrograd.autodiff.reverse.frames import Frame
from retrograd.autodiff.reverse.metering import size_of
from retrograd.autodiff.reverse.planner import SupplyPlan, in_parallel_replay, scope_loops
from retrograd.autodiff.reverse.primal import Primal
from retrograd.autodiff.reverse.tapes.forecast import can_forecast
from retrograd.autodiff.reverse.tapes.stacks import Push, Row, SweepGraph, counted_trips
from retrograd.ir import ops
from retrograd.ir.nodes import Const, Op, Region, Value, const
from retrograd.ir.types import I64, Array, Scalar, Type, is_reference

SEPARATE_TAPES = 3  # more values than this of one type share rows, to spare the prefetcher
SMALL_COUNT = 16
LARGEST_FIXED = 8192  # bytes of a tape, or of a callee's whole frame
MOST_RETURNED = 64  # references; a callee that keeps more puts them in a record


@dataclass(frozen=True, eq=False)
class Ragged:
    """Stand-ins for a nest whose rows are counted beforehand and laid end to end."""

    starts: Value  # the table, by trip of the outer loops
    total: Value
    start: Value  # its entry for this launch of the innermost loop


@dataclass(frozen=True, eq=False)
class Tape:
    nest: tuple[Op, ...]  # outermost first, and only that one can be a `while`; empty for one row
    stack: Row
    array: Value  # stands in for the array
    row: tuple[int, ...]  # the extents of one row: none, if it holds a single value
    ragged: Ragged | None = None
    fixed: tuple[int, ...] | None = None  # all of its extents, if it is made with its scope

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
    depths: dict[Region, int | None] = field(default_factory=dict)  # of tapes, by a loop's body
    recurs: bool = False  # its frames have no bound
    frame: Frame | None = None  # of a callee that needs no record
    tally: Counter[str] = field(default_factory=Counter)  # of the graph


def lay_out(primal: Primal, draft: Draft, plan: SupplyPlan, name: str) -> TapeLayout:
    return _Layout(primal, draft, plan, name).made


class _Layout:
    def __init__(self, primal: Primal, draft: Draft, plan: SupplyPlan, name: str) -> None:
        self.primal, self.plan, self.made = primal, plan, TapeLayout()
        self.windows, self.shadows = draft.windows, set(primal.shadows.values())
        program, body = primal.program, primal.program.functions[name]
        self.scopes = {body, *(loop.regions[0] for loop in plan.replays)}
        self.pushes: dict[Region, list[Push]] = defaultdict(list)
        self.nests: dict[Region, tuple[tuple[Op, ...], Ragged | None]] = {}

        calls = ((op, reachable_functions(program, op.attr.name)) for op in draft.frames)
        recursive = {op for op, reached in calls if name in reached}
        graph = SweepGraph(body, primal.nesting, plan.replays, recursive)
        self.made.recurs, self.made.tally = graph.size({}).frames is None, graph.tally
        is_lent = name != program.entry and not self.made.recurs
        for value, region in plan.kept.items():
            is_own = region is body and not is_reference(value.type) and value not in body.params
            self.place(value, region, needs_slot=value in self.windows or (is_lent and is_own))
        while self.pushes:  # the tapes of one round are kept on those of the next
            sizes = graph.size(self.pushes)
            self.pushes = defaultdict(list)
            self.made.depths |= sizes.tapes
            for frame, rows in sizes.rows.items():
                for row in rows.values():
                    self.add_tapes(frame, row)
        if is_lent:
            self.made.frame = self.frame_of(body)

    def place(self, value: Value, region: Region, needs_slot: bool = False) -> None:
        if region in self.scopes and not needs_slot:
            self.made.direct[region].append(value)
            return
        # Shadows keep apart from what the backward sweep only reads, so that it can vectorise.
        stack: Hashable = self.element(value), value in self.shadows
        self.made.taped[region].append(value)
        self.pushes[region].append(Push(value, stack, self.windows.get(value, 1)))

    def element(self, value: Value) -> Type:
        return ops.array_type(value).element if value in self.windows else value.type

    def add_tapes(self, frame: Region, row: Row) -> None:
        require_room(row, self.windows)
        has_windows = not self.windows.keys().isdisjoint(row.slots)
        # A few values get a tape each, which a vectorised loop writes best.
        is_few = row.depth == len(row.slots) <= SEPARATE_TAPES and not has_windows
        parts = [Row({value: 0}, 1) for value in row.slots]
        for part in parts if is_few and frame not in self.scopes else [row]:
            extents = (part.depth,) if len(part.slots) > 1 or has_windows else ()
            tape, start = self.tape(frame, part, extents)
            self.made.tape_of.update(dict.fromkeys(part.slots, tape))
            self.made.before[start].append(tape)
            self.place(tape.array, start if isinstance(start, Region) else self.home(start))
            if tape.ragged:
                self.made.ragged[tape.nest[-1]] = tape

    def tape(self, frame: Region, row: Row, extents: tuple[int, ...]) -> tuple[Tape, Op | Region]:
        """A tape for these rows, and where it is allocated. See Note [Tiers]."""
        element = self.element(next(iter(row.slots)))

        def array(loops: int) -> Value:
            stated = (ops.static_extent(const(extent)) for extent in extents)
            return Value(Array(element, (*[None] * loops, *stated)))

        if frame in self.scopes:
            return Tape((), row, array(0), extents, fixed=extents), frame
        around = tuple(reversed(scope_loops(self.primal, self.plan, frame)))
        if (depth := self.made.depths[frame]) and self.can_fix(around, element, depth * row.depth):
            inner = [counted_trips(loop) or 0 for loop in around[1:]]
            fixed = depth // math.prod(inner), *inner, *extents
            homes = map(self.home, self.primal.nesting.enclosing(frame))
            scope = next(home for home in homes if home in self.scopes)
            return Tape(around, row, array(len(around)), extents, fixed=fixed), scope
        nest, ragged = self.nest_of(frame)
        return Tape(nest, row, array(1 if ragged else len(nest)), extents, ragged), nest[0]

    def can_fix(self, nest: tuple[Op, ...], element: Type, slots: int) -> bool:
        """A kernel's memory is placed by its own pass, and most calls of a recursion are leaves."""
        is_small = isinstance(element, Scalar) and slots * size_of(element) <= LARGEST_FIXED
        return is_small and not self.made.recurs and not any(loop.attr.role for loop in nest)

    def nest_of(self, frame: Region) -> tuple[tuple[Op, ...], Ragged | None]:
        if frame not in self.nests:
            nest, is_ragged = _nest(self.primal, self.plan, self.primal.nesting.owner[frame])
            ragged = None
            if is_ragged:
                starts = Value(Array(I64, (None,) * (len(nest) - 1)))
                ragged = Ragged(starts, Value(I64), Value(I64))
                self.place(starts, self.home(nest[0]))
            self.nests[frame] = nest, ragged
        return self.nests[frame]

    def home(self, op: Op) -> Region:
        return self.primal.nesting.home[op]

    def frame_of(self, body: Region) -> Frame | None:
        """The function's frame.

        None if it is so large that its callers' frames would swell, level by level.
        """
        positions = {value: k for k, value in enumerate((*body.params, *body.yields))}
        positions |= {value: k for k, value in enumerate(body.params)}
        windows, size = {}, 0
        for tape in self.made.before.get(body, ()):
            if isinstance(element := ops.array_type(tape.array).element, Scalar):
                windows[tape.array] = math.prod(tape.fixed or ())
                size += windows[tape.array] * size_of(element)
        kept = self.made.direct[body]
        passed = {value: positions[value] for value in kept if value in positions}
        returned = [value for value in kept if value not in passed and value not in windows]
        fits = size <= LARGEST_FIXED and len(returned) <= MOST_RETURNED
        return Frame(passed, windows, returned) if fits else None


def require_room(row: Row, widths: Mapping[Value, int]) -> None:
    if any(slot + widths.get(value, 1) > row.depth for value, slot in row.slots.items()):
        raise AssertionError(f"a stack of depth {row.depth} would overflow")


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
