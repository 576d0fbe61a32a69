"""Keeps a list of small arrays of one shape as the rows of one array.

    items = alloc(n) of f64[?]            items = alloc(n, 6)
    store(items, made, i)          ->     copy made to items[i]
    x = load(items, k)                    x = pick(items, k)

Each item then costs no allocation and no reference count, nor does its shadow. Nothing can tell a
row from the array that it was copied from in two cases, decided for each family of such lists:

- The items are never written again, once anything but their maker can reach them.
- Each item is moved in, and is then reached only by views that die before the next store.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from retrograd.analysis.aliases import Aliases, base
from retrograd.analysis.flow import reach, transfers
from retrograd.analysis.nesting import Nesting
from retrograd.ir import ops
from retrograd.ir.nodes import Const, Op, Program, Region, Value
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import Array, is_reference
from retrograd.optimize.extents import Extents, is_list_of_arrays

_MOST_ELEMENTS = 64  # of an item; a larger one costs more to copy than to allocate


def store_items_as_rows(program: Program) -> Program:
    """Store small items as rows, and put in the extents that are constants, which this needs
    anyway.
    """
    if not any(op.code is ops.ALLOC and is_list_of_arrays(op.result) for op in program.walk()):
        return program
    extents = Extents(program)

    def rewrite(body: Region) -> Region:
        judge = _Judge(program, body, extents)
        shapes = {
            name: shape
            for family in judge.families()
            if (shape := judge.shape(family))
            for name in family
        }
        return _Flattener(judge, shapes).function(body)

    return program.map(rewrite)


class _Judge:
    def __init__(self, program: Program, body: Region, extents: Extents) -> None:
        self.program, self.body, self.extents = program, body, extents
        self.aliases: Aliases = extents.aliases
        self.nesting = Nesting([body])
        self.uses: dict[Value, list[Op]] = defaultdict(list)
        for op in body.walk():
            for arg in op.args:
                self.uses[arg].append(op)
            for value in (value for region in op.regions for value in region.yields):
                self.uses[value].append(op)
        passed = (pair for op in body.walk() if op.regions for pair in transfers(op, program))
        self.nullable = {target for source, target in passed if isinstance(source, Const)}
        self.writers: dict[Value, list[Op]] = defaultdict(list)
        for op in program.walk():
            if not op.regions and op.code is not ops.CALL:
                for site in self.aliases.written(op):
                    self.writers[site].append(op)

    def families(self) -> Iterator[set[Value]]:
        """The families.

        Each has all the names of some lists, which this function makes and keeps to itself.
        """
        links: dict[Value, set[Value]] = defaultdict(set)
        for op in self.body.walk():
            for name in (*op.results, *(each for region in op.regions for each in region.params)):
                for site in self.aliases.sites(name) if is_list_of_arrays(name) else ():
                    links[name].add(site)
                    links[site].add(name)
        while links:
            family = reach([next(iter(links))], links)
            for name in family:
                del links[name]
            if all(map(self.is_private, family)):
                yield family

    def is_private(self, name: Value) -> bool:
        made = name.op
        if name in self.body.yields or name in self.body.params or name in self.nullable:
            return False
        if made is not None and not (made.code in (ops.ALLOC, ops.CAST) or made.regions):
            return False
        return (made is None or made in self.nesting.home) and all(
            use.regions
            or (use.code in (ops.LOAD, ops.STORE, ops.DIM, ops.CAST) and use.args[0] is name)
            for use in self.uses[name]
        )

    def accesses(self, family: set[Value], code: object) -> list[Op]:
        return [use for name in family for use in self.uses[name] if use.code is code]

    def shape(self, family: set[Value]) -> tuple[int, ...] | None:
        """The shape of a family's items, if they can be rows."""
        stores = [
            op for op in self.accesses(family, ops.STORE) if not isinstance(op.args[1], Const)
        ]
        shapes = {self.extents.shape(op.args[1]) for op in stores}
        if len(shapes) != 1 or not (shape := shapes.pop()) or math.prod(shape) > _MOST_ELEMENTS:
            return None
        sites = frozenset().union(*(self.aliases.sites(op.args[1]) for op in stores))
        if sites & self.aliases.reachable(self.program.main.yields):  # Python would see a copy
            return None
        if all(map(self.is_settled, sites)):
            return shape
        views = all(self.can_be_view(op, set()) for op in self.accesses(family, ops.LOAD))
        return shape if views and all(map(self.is_move, stores)) else None

    def place(self, op: Op, region: Region) -> int | None:
        """The position in a region of the op that is, or holds, this one."""
        if op not in self.nesting.home:
            return None
        around = (op, *self.nesting.enclosing(self.nesting.home[op]))
        return next((region.ops.index(e) for e in around if self.nesting.home[e] is region), None)

    def final_uses(self, array: Value) -> Iterator[tuple[Op, bool]]:
        """The uses of an array and its views, each with whether it may keep the array."""
        for use in self.uses[array]:
            if use.code in ops.VIEWS:
                yield from self.final_uses(use.result)
            else:
                is_stored = use.code is ops.STORE and use.args[1] is array
                is_handed_on = use.code.is_call and not use.code.declare
                yield use, bool(use.regions) or is_stored or is_handed_on
        if array in self.body.yields:
            yield self.body.ops[-1], True

    def is_settled(self, site: Value) -> bool:
        """Whether all writes to it come before anything but its maker can reach it."""
        writers = self.writers[site]
        if not writers or site.op not in self.nesting.home:
            return not writers
        assert site.op is not None
        home = self.nesting.home[site.op]
        for op in writers:
            names = (
                arg for arg in op.args if is_reference(arg.type) and site in self.aliases.sites(arg)
            )
            if any(base(name) is not site for name in names) or self.place(op, home) is None:
                return False
        last = max(self.place(op, home) or 0 for op in writers)
        escapes = (self.place(use, home) for use, kept in self.final_uses(site) if kept)
        return all(place is None or place > last for place in escapes)

    def is_move(self, store: Op) -> bool:
        """Whether it stores all of a new array, which has no other use from then on."""
        array = store.args[1]
        while array.op is not None and array.op.code is ops.CAST:
            array = array.op.args[0]
        home = self.nesting.home[store]
        if (
            array.op is None
            or array.op.code is not ops.ALLOC
            or self.nesting.home[array.op] is not home
        ):
            return False
        others = [(use, kept) for use, kept in self.final_uses(array) if use is not store]
        last = home.ops.index(store)
        return all(not kept and (self.place(use, home) or 0) < last for use, kept in others)

    def can_be_view(self, load: Op, flattened: Collection[Value]) -> bool:
        """Whether the item is dead before its list is next written. A store into rows copies it."""
        home, end = self.nesting.home[load], 0
        for use, kept in self.final_uses(load.result):
            if kept and not (use.code is ops.STORE and use.args[0] in flattened):
                return False
            is_deeper = self.nesting.home[use] is not home
            end = max(end, (self.place(use, home) or 0) + is_deeper)
        sites = self.aliases.sites(load.args[0])
        between = home.ops[home.ops.index(load) : end]
        return not any(
            op.code is ops.STORE
            and self.aliases.sites(op.args[0]) & sites
            and self.aliases.may_alias(op.args[0], load.args[0])
            for op in Region((), between, ()).walk()
        )


class _Flattener(Rewriter):
    def __init__(self, judge: _Judge, shapes: dict[Value, tuple[int, ...]]) -> None:
        super().__init__()
        self.judge, self.shapes = judge, shapes

    def bind(self, old: Sequence[Value], new: Sequence[Value]) -> None:
        for before, after in zip(old, new, strict=True):
            type = _as_rows(before) if before in self.shapes else before.type
            self.values[before] = self.b.coerce(after, type)

    def rewrite(self, op: Op) -> Sequence[Value] | None:
        b, shapes = self.b, self.shapes
        if op.code is ops.DIM and (extent := self.judge.extents.constant(op.result)):
            return [extent]
        if op.regions and not shapes.keys().isdisjoint(op.results):
            if op.code is ops.IF:
                self.copy_branch(op, range(len(op.results)))
            else:
                self.copy_loop(op, ops.carried(op))
            return None
        if op.code is ops.ALLOC and op.result in shapes:
            return [b.alloc(_as_rows(op.result).element, [self[op.args[0]], *shapes[op.result]])]
        if not op.args or op.args[0] not in shapes or op.code is ops.DIM:
            return self.copy(op)
        if op.code is ops.CAST:
            return [self[op.args[0]]]
        row = b.emit(ops.PICK, self[op.args[0]], self[op.args[-1]], attr=0)
        for axis, count in enumerate(shapes[op.args[0]]):  # so that its extents are constants
            row = b.emit(ops.SLICE, row, 0, count, 1, attr=axis)
        if op.code is ops.LOAD:
            return [row if self.judge.can_be_view(op, shapes) else b.copy(row)]
        if not isinstance(item := op.args[1], Const):
            source = self[item]
            b.for_each(b.shape(row), lambda at: b.store(row, b.load(source, at), at))
        return None


def _as_rows(name: Value) -> Array:
    items = ops.array_type(name)
    assert isinstance(items.element, Array)
    return Array(items.element.element, (*items.extents, *items.element.extents))
