"""Emits ops in order, folding, merging and hoisting those that have no effect."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any, TypeAlias

from retrograd.ir import ops
from retrograd.ir.folding import fold, fold_access
from retrograd.ir.nodes import FALSE, TRUE, Effect, Op, OpCode, Region, Value, const, zero
from retrograd.ir.terms import Term
from retrograd.ir.types import I64, Array, Record, Scalar, Type, is_float, shadow_type
from retrograd.language.position import NOWHERE, Position

Operand: TypeAlias = Value | float
PLAIN_LOOP = ops.LoopInfo()
_NO_EFFECT, _REPORT = Effect.NONE, Effect.REPORT  # looking up a member is slow


class Block:
    """A region under construction. It can be entered again until it is closed."""

    def __init__(self, params: Iterable[Type], depth: int, conditional: bool) -> None:
        self.params = tuple([Value(type, depth) for type in params])
        self.depth = depth
        self.conditional = conditional
        self.ops: list[Op] = []
        self.known: dict[tuple[Any, ...], tuple[Value, ...]] = {}

    def close(self, yields: Iterable[Value] = ()) -> Region:
        return Region(self.params, tuple(self.ops), tuple(yields))


class Builder:
    """Builds one function. Python numbers among operands take their neighbours' type."""

    def __init__(self, params: Iterable[Type] = (), at: Position = NOWHERE) -> None:
        self.blocks = [Block(params, 0, conditional=False)]
        self.params = self.blocks[0].params
        self.at = at

    def finish(self, results: Iterable[Value]) -> Region:
        return self.blocks[0].close(results)

    # Ops

    def emit(self, code: OpCode, *operands: Operand, attr: Any = None) -> Value:
        """An op with one result."""
        (result,) = self.emit_all(code, *operands, attr=attr)
        return result

    def emit_all(
        self, code: OpCode, *operands: Operand, attr: Any = None, regions: tuple[Region, ...] = ()
    ) -> tuple[Value, ...]:
        """An op with any number of results."""
        args = _as_values(code, operands)
        if code.effect is _NO_EFFECT:
            (type,) = code.infer(args, attr)
            return (self.emit_pure(code, args, attr, type),)
        if code.effect is _REPORT:
            if code is not ops.CHECK or args[0] is not TRUE:
                self._report(code, args, attr)
            return ()
        return self.emit_typed(code, args, attr, code.infer(args, attr), regions)

    def emit_typed(
        self,
        code: OpCode,
        args: tuple[Value, ...],
        attr: Any,
        types: Sequence[Type],
        regions: tuple[Region, ...] = (),
    ) -> tuple[Value, ...]:
        """An op that stays where it is put, whose results are known to have these types."""
        if code in ops.ACCESSES and (view := args[0].op) and view.code in ops.VIEWS:
            args = fold_access(self, code, args)
        block = self.blocks[-1]
        results: tuple[Value, ...] = ()
        for type in types:
            results += (Value(type, block.depth),)
        block.ops.append(Op(code, args, results, attr, regions, self.at))
        return results

    def emit_pure(self, code: OpCode, args: tuple[Value, ...], attr: Any, type: Type) -> Value:
        """An op with no effect, whose result is known to have this type."""
        if (simpler := fold(self, code, args, attr, type)) is not None:
            return simpler if simpler.type is type else self.coerce(simpler, type)
        blocks, needed = self.blocks, 0
        for arg in args:
            if arg.depth > needed:
                needed = arg.depth
        # Leave every loop that does not define an operand. Float work stays in its branch,
        # where it may be costly and rare. A reshape's extents are true only after its checks.
        depth = len(blocks) - 1
        if depth > needed and code is not ops.RESHAPE:
            while depth > needed and not (blocks[depth].conditional and is_float(type)):
                depth -= 1
        key = (code, args, attr)
        block = blocks[depth]
        for earlier in blocks[needed : depth + 1] if needed < depth else (block,):
            if known := earlier.known.get(key):
                return known[0]
        results = block.known[key] = (Value(type, block.depth),)
        block.ops.append(Op(code, args, results, attr, (), self.at))
        return results[0]

    def _report(self, code: OpCode, args: tuple[Value, ...], attr: Any) -> None:
        """A check that has been made already is not made again."""
        key = (code, args, attr)
        for block in self.blocks:
            if key in block.known:
                return
        code.infer(args, attr)
        block.known[key] = ()
        block.ops.append(Op(code, args, (), attr, (), self.at))

    def term(self, value: Value) -> Term:
        return Term(lambda name, *operands: self.emit(ops.BY_NAME[name], *operands), value)

    def coerce(self, value: Value, type: Type) -> Value:
        """A scalar converted to `type`, or a reference cast to it."""
        if value.type == type:
            return value
        return self.emit(ops.CONVERT if isinstance(type, Scalar) else ops.CAST, value, attr=type)

    def add(self, x: Operand, y: Operand) -> Value:
        return self.emit(ops.ADD, x, y)

    def sub(self, x: Operand, y: Operand) -> Value:
        return self.emit(ops.SUB, x, y)

    def mul(self, x: Operand, y: Operand) -> Value:
        return self.emit(ops.MUL, x, y)

    def all(self, tests: Iterable[Value]) -> Value:
        return reduce(partial(self.emit, ops.AND), dict.fromkeys([TRUE, *tests]))

    def any(self, tests: Iterable[Value]) -> Value:
        return reduce(partial(self.emit, ops.OR), dict.fromkeys([FALSE, *tests]))

    def check(self, ok: Value, exception: type[BaseException], message: str, *shown: Value) -> None:
        self.emit_all(ops.CHECK, ok, *shown, attr=ops.Failure(exception, message))

    # Memory

    def alloc(
        self,
        element: Type,
        extents: Sequence[Operand],
        zeroed: bool = False,
        space: str = "",
        extends: bool = False,
        fixed: bool = False,
    ) -> Value:
        values = _as_values(ops.ALLOC, extents)
        type = Array(element, tuple(map(ops.static_extent, values)))
        attr = ops.Allocation(type, zeroed, space, (), extends, fixed)
        return self.emit(ops.ALLOC, *values, attr=attr)

    def record(self, type: Record, fields: Iterable[Value] = ()) -> Value:
        """A new record. Fields beyond those given are zero."""
        record = self.emit(ops.ALLOC, attr=ops.Allocation(type, zeroed=True))
        for index, field in enumerate(fields):
            self.store(record, field, [index])
        return record

    def dim(self, array: Value, axis: int) -> Value:
        return self.emit(ops.DIM, array, attr=axis)

    def shape(self, value: Value) -> tuple[Value, ...]:
        """The extents of an array. A scalar has none."""
        rank = 0 if isinstance(value.type, Scalar) else ops.array_type(value).rank
        return tuple(self.dim(value, axis) for axis in range(rank))

    def element(self, value: Value, indices: Iterable[Operand]) -> Value:
        """An element of an array, or a scalar itself."""
        return value if isinstance(value.type, Scalar) else self.load(value, indices)

    def in_memory(self, value: Value) -> Value:
        """An array itself, or a scalar as a new 0-d array."""
        if isinstance(value.type, Array):
            return value
        self.store(cell := self.alloc(value.type, []), value, ())
        return cell

    def zeros_like(self, value: Value, lanes: int = 1) -> Value:
        """A zero derivative for a scalar or an array."""
        type = shadow_type(value.type, lanes)
        if not isinstance(type, Array):
            return zero(type)
        return self.alloc(type.element, self.shape(value), zeroed=True)

    def in_range(self, array: Value, indices: Sequence[Value]) -> Value:
        inside: Value = TRUE
        for index, extent in zip(indices, self.shape(array), strict=True):
            inside = self.emit(ops.AND, inside, self.emit(ops.LE, 0, index))
            inside = self.emit(ops.AND, inside, self.emit(ops.LT, index, extent))
        return inside

    def load(self, memory: Value, indices: Iterable[Operand]) -> Value:
        return self.emit(ops.LOAD, memory, *indices)

    def store(self, memory: Value, value: Value, indices: Iterable[Operand]) -> None:
        self.emit_all(ops.STORE, memory, value, *indices)

    def accumulate(self, memory: Value, value: Value, indices: Iterable[Operand]) -> None:
        self.emit_all(ops.ACCUMULATE, memory, value, *indices, attr=ops.Accumulation())

    def combine(self, accumulation: ops.Accumulation, element: Value, term: Value) -> Value:
        """What an `accumulate` would leave in an element."""
        is_sum = accumulation.operator == "add" and is_float(term.type)
        loose = is_sum and accumulation.rounding is ops.Rounding.LOOSE
        code = ops.BY_NAME[accumulation.operator]
        return self.emit(code, element, term, attr=ops.Rounding.LOOSE if loose else None)

    def copy_into(self, target: Value, source: Value) -> None:
        """Copy all of `source` to the leading corner of `target`, which it must not overlap."""
        shape = self.shape(source)
        self.for_each(shape, lambda at: self.store(target, self.element(source, at), at))

    def copy(self, array: Value) -> Value:
        """A contiguous copy."""
        copy = self.alloc(ops.array_type(array).element, self.shape(array))
        self.copy_into(copy, array)
        return copy

    # Control

    def block(self, params: Iterable[Type] = (), conditional: bool = False) -> Block:
        """A new block for an op that will be emitted here; `conditional` for an arm of `if`."""
        return Block(params, len(self.blocks), conditional)

    @contextmanager
    def inside(self, block: Block) -> Iterator[Block]:
        self.blocks.append(block)
        try:
            yield block
        finally:
            self.blocks.pop()

    def region(
        self, params: Iterable[Type], body: Callable[..., Iterable[Value] | None], *, arm: bool
    ) -> Region:
        """The region that `body`, called with its parameters, emits and returns the yields of."""
        at, block = self.at, self.block(params, conditional=arm)
        self.blocks.append(block)  # as `inside` does, at a third of the cost
        try:
            yields = tuple(body(*block.params) or ())
        finally:
            self.blocks.pop()
        self.at = at
        return block.close(yields)

    def for_loop(
        self,
        count: Operand,
        initial: Sequence[Value],
        body: Callable[..., Iterable[Value] | None],
        threaded: Value = FALSE,
        info: ops.LoopInfo = PLAIN_LOOP,
    ) -> tuple[Value, ...]:
        """`body(trip, *carried)` returns the next carried values."""
        region = self.region([I64, *(value.type for value in initial)], body, arm=False)
        return self.emit_all(ops.FOR, count, threaded, *initial, attr=info, regions=(region,))

    def for_each(
        self, extents: Sequence[Operand], body: Callable[[tuple[Value, ...]], object]
    ) -> None:
        """A nest of loops that calls `body` with each index of a shape."""

        def nest(indices: tuple[Value, ...]) -> None:
            if len(indices) == len(extents):
                body(indices)
            else:
                self.for_loop(extents[len(indices)], (), lambda trip: nest((*indices, trip)))

        nest(())

    def while_loop(
        self, go: Value, initial: Sequence[Value], body: Callable[..., Iterable[Value]]
    ) -> tuple[Value, ...]:
        """`body(trip, *carried)` returns `go` and the next carried values."""
        region = self.region([I64, *(value.type for value in initial)], body, arm=False)
        return self.emit_all(ops.WHILE, go, *initial, regions=(region,))

    def if_else(
        self,
        condition: Value,
        then: Callable[[], Iterable[Value] | None],
        otherwise: Callable[[], Iterable[Value] | None] = tuple,
    ) -> tuple[Value, ...]:
        if condition is TRUE or condition is FALSE:
            return tuple((then if condition is TRUE else otherwise)() or ())
        arms = (self.region((), then, arm=True), self.region((), otherwise, arm=True))
        return self.branch(condition, *arms)

    def branch(self, condition: Value, then: Region, otherwise: Region) -> tuple[Value, ...]:
        types = tuple(value.type for value in then.yields)
        return self.emit_all(ops.IF, condition, attr=types, regions=(then, otherwise))

    def call(self, name: str, args: Iterable[Value], results: Iterable[Type]) -> tuple[Value, ...]:
        return self.emit_all(ops.CALL, *args, attr=ops.Callee(name, tuple(results)))


def _as_values(code: OpCode, operands: Sequence[Operand]) -> tuple[Value, ...]:
    for operand in operands:
        if not isinstance(operand, Value):
            break
    else:
        return tuple(operands)  # type: ignore[arg-type]
    values = [operand for operand in operands if isinstance(operand, Value)]
    type: Type = I64
    peers = values[1:] if code is ops.SELECT else values
    if code.elementwise and peers and isinstance(peers[0].type, Scalar):
        type = peers[0].type.with_lanes(1)
    return tuple([each if isinstance(each, Value) else const(each, type) for each in operands])
