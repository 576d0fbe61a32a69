"""Finds the extents that are constants although their arrays pass through lists and loops.

    rows.append(np.zeros(6)); ...; len(rows[k])      ->      6

It is constant propagation, and optimistic: a list's rows may take their length from each other.
"""

from collections import defaultdict
from collections.abc import Hashable
from typing import TypeAlias

from retrograd.analysis.aliases import Aliases
from retrograd.analysis.flow import transfers
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import Const, Op, Program, Value, const
from retrograd.ir.types import BOOL, I64, Array, Scalar

# A scalar, or a pair of an array or a slot of memory and one of its axes.
Quantity: TypeAlias = Hashable
_VARIES = Value(I64)  # stands for every quantity that is not a constant


def is_list_of_arrays(value: Value) -> bool:
    item = value.type.element if isinstance(value.type, Array) and value.type.rank == 1 else None
    return isinstance(item, Array) and isinstance(item.element, Scalar)


class Extents:
    """A quantity has no value at first, then a constant, and at last perhaps `_VARIES`."""

    def __init__(self, program: Program) -> None:
        self.program, self.aliases = program, Aliases(program)
        self.known: dict[Quantity, Value] = {}
        self.copies: dict[Quantity, list[Quantity]] = defaultdict(list)
        self.users: dict[Quantity, list[Op]] = defaultdict(list)
        self.defined: set[Quantity] = set()
        for op in program.walk():
            self.connect(op)
        for source in (*self.copies, *self.users):
            if isinstance(source, Const):
                self.known[source] = source
            elif source not in self.defined:
                self.known[source] = _VARIES
        named = {n for op in program.walk() if op.code is not ops.CALL for n in ops.callees(op)}
        for name in (program.entry, *program.exports, *named):
            for param in program.functions[name].params:
                given = (each for each in _quantities(param) if not isinstance(each, Const))
                self.known.update(dict.fromkeys(given, _VARIES))
        self.pending = list(self.known)
        while self.pending:
            source = self.pending.pop()
            for target in self.copies.get(source, ()):
                self.meet(target, self.known[source])
            for op in self.users.get(source, ()):
                self.evaluate(op)

    def constant(self, quantity: Quantity) -> Const | None:
        found = quantity if isinstance(quantity, Const) else self.known.get(quantity)
        return found if isinstance(found, Const) else None

    def shape(self, array: Value) -> tuple[int, ...] | None:
        extents = [self.constant(each) for each in _quantities(array)]
        return tuple(int(n.value) for n in extents if n) if all(extents) else None

    def connect(self, op: Op) -> None:
        if op.code is ops.DIM:
            self.copy(_extent(op.args[0], op.attr), op.result)
        elif op.code.elementwise and all(v.type in (I64, BOOL) for v in (*op.args, *op.results)):
            self.defined.add(op.result)
            for arg in op.args:
                self.users[arg].append(op)
        elif op.code is ops.ALLOC or op.code in ops.VIEWS:
            for axis in range(getattr(op.result.type, "rank", 0)):
                stated = ops.stated_extent(op.result, axis) or _VARIES
                self.copy(
                    _extent(*stated) if isinstance(stated, tuple) else stated, (op.result, axis)
                )
        elif op.code in (ops.LOAD, ops.STORE):
            self.connect_memory(op)
        elif op.code is ops.CALL or op.regions:
            for source, target in transfers(op, self.program):
                for pair in zip(_quantities(source), _quantities(target), strict=False):
                    self.copy(*pair)

    def connect_memory(self, access: Op) -> None:
        array = access.result if access.code is ops.LOAD else access.args[1]
        if not isinstance(array.type, Array):
            return
        for slot in self.aliases.slots(access):
            is_ours = slot[0].op is not None and slot[0].op.code is ops.ALLOC
            for axis, extent in enumerate(_quantities(array)):
                if access.code is ops.LOAD:
                    self.copy((slot, axis) if is_ours else _VARIES, (array, axis))
                else:
                    self.copy(extent, (slot, axis))

    def copy(self, source: Quantity, target: Quantity) -> None:
        if not isinstance(target, Const):
            self.copies[source].append(target)
            self.defined.add(target)

    def meet(self, target: Quantity, value: Value) -> None:
        old = self.known.get(target)
        if old is not value and old is not _VARIES:
            self.known[target] = _VARIES if old else value
            self.pending.append(target)

    def evaluate(self, op: Op) -> None:
        args = [self.known.get(arg) for arg in op.args]
        if op.code is ops.SELECT and (test := args[0]) is not None:
            arms = [args[1 if test.value else 2]] if isinstance(test, Const) else args[1:]
            for arm in filter(None, arms):
                self.meet(op.result, arm)
        elif _VARIES in args:
            self.meet(op.result, _VARIES)
        elif all(args):
            result = Builder().emit(op.code, *filter(None, args), attr=op.attr)
            self.meet(op.result, result if isinstance(result, Const) else _VARIES)


def _extent(array: Value, axis: int) -> Quantity:
    static = ops.array_type(array).extents[axis]
    return (array, axis) if static is None else const(static)


def _quantities(value: Value) -> list[Quantity]:
    """A null array has none, since nothing reads it."""
    if not isinstance(value.type, Array):
        return [value]
    return [] if isinstance(value, Const) else [_extent(value, k) for k in range(value.type.rank)]
