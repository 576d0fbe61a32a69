"""The shapes of a program's results, from those of its arguments, without running it.

Tracing compilers ask before there is any data, and a run on made-up data might fail or never end.
So this interprets the IR on what is known: of a scalar, its value; of an array, its extents.
"""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from retrograd.analysis.aliases import Aliases, Slot
from retrograd.ir import ops
from retrograd.ir.nodes import Const, Op, Program, Region, Value
from retrograd.ir.types import Array, Scalar

# A NumPy scalar, a tuple of extents, None where it is unknown, or ABSENT.
Known: TypeAlias = Any

ABSENT = object()  # a null reference, or a field that nothing has been stored in
MOST_TRIPS = 100  # to follow one by one; a longer loop is summarised


def result_shapes(program: Program, args: Sequence[Known]) -> list[tuple[int | None, ...]]:
    walker = _Walker(program)
    with np.errstate(all="ignore"):
        found = walker.settle(args)
    pairs = zip(found, program.main.yields, strict=True)
    return [
        _extents(known, value) if isinstance(value.type, Array) else () for known, value in pairs
    ]


def _extents(known: Known, array: Value) -> tuple[int | None, ...]:
    stated = ops.array_type(array).extents
    found = known if isinstance(known, tuple) else stated
    return tuple(n if n is None else int(n) for n in map(_either, stated, found))


def _either(first: Known, second: Known) -> Known:
    return second if first is None else first


def _join(a: Known, b: Known) -> Known:
    if a is ABSENT or b is ABSENT:
        return b if a is ABSENT else a
    if isinstance(a, tuple) and isinstance(b, tuple):
        return tuple(map(_join, a, b))
    return None if a is None or b is None or a != b else a


def _same(these: Iterable[Known], those: Iterable[Known]) -> bool:
    return all(type(a) is type(b) and a == b for a, b in zip(these, those, strict=True))


class _Walker:
    def __init__(self, program: Program) -> None:
        self._program, self._aliases = program, Aliases(program)
        self._fields: dict[Slot, Known] = {}  # the join of all that is ever stored in each
        self._calls: dict[tuple[Any, ...], list[Known] | None] = {}
        self._active: set[str] = set()
        self._values: dict[Value, Known] = {}

    def settle(self, args: Sequence[Known]) -> list[Known]:
        while True:
            before, self._calls = dict(self._fields), {}
            found = self._run(self._program.main, args)
            if len(before) == len(self._fields) and _same(before.values(), self._fields.values()):
                return found

    def _read(self, value: Value) -> Known:
        if not isinstance(value, Const):
            return self._values[value]
        return value.type.dtype.type(value.value) if isinstance(value.type, Scalar) else ABSENT

    def _write(self, values: Sequence[Value], contents: Sequence[Known]) -> None:
        for value, known in zip(values, contents, strict=True):
            if known is not ABSENT and isinstance(value.type, Array):
                known = _extents(known, value)
            elif isinstance(value.type, Scalar) and known is not None:
                known = None if known is ABSENT else value.type.dtype.type(known)
                known = known if known == known else None  # a NaN would never settle
            self._values[value] = known

    def _run(self, region: Region, args: Sequence[Known] = ()) -> list[Known]:
        self._write(region.params, args)
        for op in region.ops:
            found = self._step(op, list(map(self._read, op.args)))
            self._write(op.results, found or [None] * len(op.results))
        return list(map(self._read, region.yields))

    def _step(self, op: Op, args: list[Known]) -> Sequence[Known] | None:
        match op.code:
            case ops.FOR | ops.WHILE:
                return self._loop(op, args)
            case ops.IF:
                arms = op.regions if args[0] is None else [op.regions[0 if args[0] else 1]]
                found = [self._run(arm) for arm in arms]
                return list(map(_join, found[0], found[-1]))
            case ops.CALL | ops.OPAQUE_CALL:
                return self._call(op.attr.name, args)
            case ops.GRADIENT | ops.TANGENT:
                return self._derivative(op, args)
            case ops.ALLOC:
                return [tuple(args) if isinstance(op.result.type, Array) else None]
            case ops.DIM:
                return [_extents(args[0], op.args[0])[op.attr]]
            case ops.LOAD | ops.STORE | ops.ACCUMULATE if not isinstance(op.args[0].type, Array):
                return self._field(op, args)
            case ops.SELECT:
                return [_join(*args[1:]) if args[0] is None else args[1 if args[0] else 2]]
        if op.code in ops.VIEWS and isinstance(args[0], tuple):
            return [_viewed(op, args[0], args[1:])]
        if op.code.elementwise and op.code.evaluate and all(each is not None for each in args):
            return [op.code.evaluate(op, *args)]
        return None

    def _loop(self, op: Op, args: list[Known]) -> list[Known]:
        """To a fixed point. If that loses a size, and the loop is short and innermost, by trips."""
        body, counted = op.regions[0], op.code is ops.FOR
        start = args[2:] if counted else args
        summary = start
        previous: list[Known] | None = None
        while previous is None or not _same(summary, previous):
            after = self._run(body, [None, *summary[not counted :]])
            previous, summary = summary, list(map(_join, summary, after))
        if any(map(_lost, start, summary)) and not any(
            each.code in ops.LOOPS for each in body.walk()
        ):
            state = start
            for trip in range(MOST_TRIPS):
                go = (None if args[0] is None else trip < args[0]) if counted else state[0]
                if go is None:
                    break
                if not go:
                    return state if counted else [trip, *state[1:]]
                state = self._run(body, [trip, *(state if counted else state[1:])])
        return summary if counted else [None, *summary[1:]]

    def _call(self, name: str, args: list[Known]) -> list[Known] | None:
        if name in self._active:  # recursion: once more, knowing nothing, for what it stores
            args = [None] * len(args)
        if (key := (name, *args)) not in self._calls:
            self._calls[key] = None
            outer, self._values, self._active = (
                (self._values, self._active),
                {},
                {*self._active, name},
            )
            self._calls[key] = self._run(self._program.functions[name], args)
            self._values, self._active = outer
        return self._calls[key]

    def _derivative(self, op: Op, args: list[Known]) -> list[Known] | None:
        count = len(self._program.functions[op.attr.name].params)
        if (own := self._call(op.attr.name, args[:count])) is None:
            return None
        reverse = op.code is ops.GRADIENT
        likes = [args[k] for k in op.attr.wrt] if reverse else [own[k] for k in op.attr.outputs]
        return [*own, *(like if isinstance(like, tuple) else None for like in likes)]

    def _field(self, op: Op, args: list[Known]) -> list[Known] | None:
        slots, found = self._aliases.slots(op), ABSENT
        for slot in slots:
            if op.code is not ops.LOAD:
                stored = args[1] if op.code is ops.STORE else None
                self._fields[slot] = _join(self._fields.get(slot, ABSENT), stored)
            found = _join(found, self._fields.get(slot, ABSENT))
        return [found] if op.code is ops.LOAD else None


def _lost(before: Known, after: Known) -> bool:
    """Whether an integer or an extent was known before a loop, and is not throughout it."""
    return isinstance(before, tuple | np.integer) and not _same([before], [after])


def _viewed(op: Op, shape: tuple[Known, ...], operands: list[Known]) -> Known:
    match op.code:
        case ops.PICK:
            return (*shape[: op.attr], *shape[op.attr + 1 :])
        case ops.SLICE:
            return (*shape[: op.attr], operands[1], *shape[op.attr + 1 :])
        case ops.EXPAND:
            return (*shape[: op.attr], operands[0], *shape[op.attr :])
        case ops.TRANSPOSE:
            return tuple(shape[axis] for axis in op.attr)
        case ops.RESHAPE:
            return tuple(operands)
    return shape
