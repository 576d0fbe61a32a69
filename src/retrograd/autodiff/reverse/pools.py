"""Lays the tapes of a whole recursion end to end, in a few growing arrays.

    y, tape = f.forward(x)   ->   y, position = f.forward.pooled(x, pools)

A record for each call costs far more than a small function does. So a call that a function makes
to itself appends what it keeps to a pool for each type, and hands back a position. The outermost
call makes the pools, and they are its tape: to its caller, it is like any other function.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import reduce

from retrograd.autodiff.reverse.emit_backward import Supplier
from retrograd.autodiff.reverse.emit_forward import Recorder, Reversal
from retrograd.autodiff.reverse.metering import Meter, size_of
from retrograd.autodiff.reverse.replay import Replay
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import Op, Region, Value, const, types_of
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import I64, OPAQUE, Array, Record, Scalar, Type

FIRST_CAPACITY = 32


def pooled_sweeps(name: str, reversal: Reversal, body: Region) -> dict[str, Region]:
    """The forward and the backward function, each for the outermost call and for the rest."""
    pools, draft = _Pools(name, reversal, body), reversal.draft.body
    forward, backward = f"{name}.forward", f"{name}.backward"

    b = Builder([*types_of(body.params), pools.type])
    recorder = Recorder(b, reversal, Replay(), Meter(b, None))
    results = recorder.inline(body, b.params[:-1])
    position = pools.append(b, b.params[-1], recorder.each(pools.varying))
    pushing = b.finish([*results, position, b.add(recorder.meter.used(), pools.frame_bytes)])

    b = Builder([I64, *types_of(draft.params), pools.type])
    supplier = Supplier(b, reversal, Meter(b, None))
    supplier.bind([*pools.fixed, *pools.varying], pools.read(b, b.params[-1], b.params[0]))
    reading = b.finish(supplier.inline(draft, b.params[1:-1]))

    b = Builder(types_of(body.params))
    record = pools.make(b, [b.params[body.params.index(each)] for each in pools.fixed])
    *results, position, size = b.call(
        f"{forward}.pooled", [*b.params, record], types_of(pushing.yields)
    )
    b.store(record, position, [pools.root])
    outer_forward = b.finish([*results, b.coerce(record, OPAQUE), size])

    b = Builder([OPAQUE, *types_of(draft.params)])
    record = b.coerce(b.params[0], pools.type)
    args = [b.load(record, [pools.root]), *b.params[1:], record]
    outer_backward = b.finish(b.call(f"{backward}.pooled", args, types_of(reading.yields)))

    return {
        forward: outer_forward,
        backward: outer_backward,
        f"{forward}.pooled": _Passer(forward).function(pushing),
        f"{backward}.pooled": _Passer(backward).function(reading),
    }


class _Pools:
    """The record holds each pool and its length, the parameters that every call shares, and the
    position of the outermost frame. A frame is a run in each pool. That in the first, the
    integers', begins with where the others begin."""

    def __init__(self, name: str, reversal: Reversal, body: Region) -> None:
        calls = [op for op in body.walk() if op.code is ops.CALL and op.attr.name == name]
        shared = {p for k, p in enumerate(body.params) if all(op.args[k] is p for op in calls)}
        kept, layout = reversal.layout.direct[body], reversal.layout
        self.fixed = [value for value in kept if value in shared]
        self.varying = [value for value in kept if value not in shared]
        self._rows = {tape.array: tape for tape in layout.before.get(body, ())}
        # A loop's tape never changes and has no other name, so its contents can stand for it.
        copied = {
            tape.array
            for tape in layout.tape_of.values()
            if tape.nest and isinstance(ops.array_type(tape.array).element, Scalar)
        }
        self._items: list[tuple[Type, bool]] = []  # what a frame holds, and whether by contents
        for value in self.varying:
            if (row := self._rows.get(value)) is None:
                self._items.append((value.type, value in copied))
                continue
            for slot in range(len(self._slots(value))):
                held = {each for each, place in row.stack.slots.items() if place == slot}
                self._items.append((ops.array_type(value).element, bool(held) and held <= copied))
        elements = (_element(type) if by_contents else type for type, by_contents in self._items)
        self._types = list(dict.fromkeys([I64, *elements]))
        pairs = [field for type in self._types for field in (Array(type, (None,)), I64)]
        self.type = Record((*pairs, *types_of(self.fixed), I64))
        self.root = len(self.type.fields) - 1
        direct = (value.type for value in self.varying if value not in self._rows)
        self.frame_bytes = 8 * len(self._types) + sum(map(size_of, direct))

    def make(self, b: Builder, fixed: Sequence[Value]) -> Value:
        empty = [
            field for type in self._types for field in (b.alloc(type, [FIRST_CAPACITY]), const(0))
        ]
        return b.record(self.type, [*empty, *fixed])

    def append(self, b: Builder, record: Value, values: Sequence[Value]) -> Value:
        items: list[Value] = []
        for stand_in, value in zip(self.varying, values, strict=True):
            is_row = stand_in in self._rows
            items += [b.load(value, at) for at in self._slots(stand_in)] if is_row else [value]
        starts = [b.load(record, [2 * k + 1]) for k in range(len(self._types))]
        singles: dict[Type, list[Value]] = defaultdict(list, {I64: starts[1:]})
        arrays: dict[Type, list[Value]] = defaultdict(list)
        for item, (type, by_contents) in zip(items, self._items, strict=True):
            if by_contents:
                singles[I64] += b.shape(item)
                arrays[_element(type)].append(item)
            else:
                singles[type].append(item)
        for k, (type, start) in enumerate(zip(self._types, starts, strict=True)):
            at = b.add(start, len(singles[type]))
            end = reduce(b.add, (_size(b, b.shape(array)) for array in arrays[type]), at)
            pool = self._with_room(b, record, k, end)
            for offset, single in enumerate(singles[type]):
                b.store(pool, single, [b.add(start, offset)])
            for array in arrays[type]:
                b.copy_into(_window(b, pool, at, b.shape(array)), array)
                at = b.add(at, _size(b, b.shape(array)))
        return starts[0]

    def _with_room(self, b: Builder, record: Value, k: int, end: Value) -> Value:
        def grow() -> None:
            larger = b.alloc(self._types[k], [b.mul(end, 2)])
            b.copy_into(larger, b.load(record, [2 * k]))
            b.store(record, larger, [2 * k])

        b.if_else(b.emit(ops.LT, b.dim(b.load(record, [2 * k]), 0), end), grow)
        b.store(record, end, [2 * k + 1])
        return b.load(record, [2 * k])

    def read(self, b: Builder, record: Value, position: Value) -> list[Value]:
        """The fixed values, and then the varying ones of the frame at `position`."""
        pools = {type: b.load(record, [2 * k]) for k, type in enumerate(self._types)}
        cursors: dict[Type, Value] = {I64: position}

        def single(type: Type) -> Value:
            at, cursors[type] = cursors[type], b.add(cursors[type], 1)
            return b.load(pools[type], [at])

        def contents(type: Type, shape: Sequence[Value]) -> Value:
            at, cursors[type] = cursors[type], b.add(cursors[type], _size(b, shape))
            return _window(b, pools[type], at, shape)

        cursors.update({type: single(I64) for type in self._types[1:]})
        singles = [
            [single(I64) for _ in type.extents]
            if by_contents and isinstance(type, Array)
            else [single(type)]
            for type, by_contents in self._items
        ]
        items = (
            b.coerce(contents(_element(type), found), type) if by_contents else found[0]
            for found, (type, by_contents) in zip(singles, self._items, strict=True)
        )
        values = [b.load(record, [2 * len(pools) + k]) for k in range(len(self.fixed))]
        for stand_in in self.varying:
            if stand_in not in self._rows:
                values.append(next(items))
                continue
            values.append(b.alloc(_element(stand_in.type), self._rows[stand_in].row))
            for at in self._slots(stand_in):
                b.store(values[-1], next(items), at)
        return values

    def _slots(self, row: Value) -> list[list[int]]:
        tape = self._rows[row]
        return [[slot] for slot in range(tape.stack.depth)] if tape.row else [[]]


class _Passer(Rewriter):
    """Sends a function's calls of `name` to its pooled form, with its own last parameter."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.code is not ops.CALL or op.attr.name != self.name:
            return self.copy(op)
        args = [*self.each(op.args), self.b.params[-1]]
        return self.b.call(f"{self.name}.pooled", args, op.attr.results)


def _element(array: Type) -> Type:
    assert isinstance(array, Array)
    return array.element


def _size(b: Builder, shape: Sequence[Value]) -> Value:
    return reduce(b.mul, shape)


def _window(b: Builder, pool: Value, start: Value, shape: Sequence[Value]) -> Value:
    run = b.emit(ops.SLICE, pool, start, _size(b, shape), 1, attr=0)
    return b.emit(ops.RESHAPE, run, *shape) if len(shape) > 1 else run
