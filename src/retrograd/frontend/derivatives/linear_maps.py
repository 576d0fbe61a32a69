"""The sweeps of a derivative in compiled code: one at a time, or in groups that share lanes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import TypeAlias

from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.values import NdArray, Number, Object
from retrograd.frontend.derivatives.outlining import Outline, OutlinedCall
from retrograd.frontend.derivatives.values import StagedValues, copies
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import Const, Value, const, zero
from retrograd.ir.types import LARGEST_STATIC_EXTENT, MOST_LANES, Array, Type, element_of, lanes_for
from retrograd.transforms.protocols import LinearMap, Selection

# (start, size) -> for each incoming leaf, so many seeds or tangents in a new stack
_Group: TypeAlias = Callable[[Value, Value], Sequence[Value]]
# (number of the sweep, position of the outgoing leaf, index within it, derivative)
_Place: TypeAlias = Callable[[Value, int, Sequence[Value], Value], None]


@dataclass(frozen=True, slots=True)
class Linearisation:
    """An outline, the leaves that vary, the results that are differentiated, and the mode."""

    outline: Outline
    inputs: Selection
    output: Selection
    reverse: bool


class StagedMap(LinearMap[Object, Value]):
    """Each sweep makes the call again, as a dry run. A pullback has no `call` left to finish."""

    values: StagedValues

    def __init__(
        self,
        frame: Frame,
        derivative: Linearisation,
        leaves: Sequence[Value],
        call: OutlinedCall | None = None,
        outputs: Sequence[Value] | None = None,
    ) -> None:
        self.b, self.values = frame.b, StagedValues(frame)
        self.derivative, self.inputs, self.output = derivative, derivative.inputs, derivative.output
        self.leaves, self._call, self._outputs = leaves, call, outputs
        self._results: Sequence[Value] | None = None  # of the one real run

    def apply(self, given: Sequence[Object | None], role: str, batched: bool) -> Sequence[Value]:
        b, values, reverse = self.b, self.values, self.derivative.reverse
        pairs = list(zip(given, self._side(incoming=True), strict=True))
        if not batched:
            fitted = [values.fitted(part, like, role) for part, like in pairs]
            results, found = self.sweep(fitted, dry_run=reverse)
            self._results = None if reverse else results
            return found if reverse else copies(b, found)
        arrays = [values.numbers(part, element_of(like.type), role) for part, like in pairs if part]
        if not arrays or not all(map(b.shape, arrays)):
            message = f"{role} of a batch needs a leading lane axis"
            raise values.refusal(ValueError, message, "pass arrays")
        count = b.dim(arrays[0], 0)
        stacks = [values.fitted(part, like, role, [count]) for part, like in pairs]
        return self._sweep_all(
            count,
            lambda start, size: [
                b.copy(b.emit(ops.SLICE, s, start, size, 1, attr=0)) for s in stacks
            ],
        )

    def matrix(self) -> Sequence[Sequence[Object]]:
        blocks = [self._unit_sweeps(k) for k in range(len(self._side(incoming=True)))]
        rows = blocks if self.derivative.reverse else zip(*blocks, strict=True)
        return [
            [NdArray(x) if self.b.shape(x) else Number(self.b.load(x, ()), weak=False) for x in row]
            for row in rows
        ]

    def finish(self) -> Object:
        assert self._call is not None
        return self._call.finish(self.results())

    def results(self) -> Sequence[Value]:
        """Those of the one real run, which is made now unless a sweep has made it."""
        if self._results is None:
            self._results = self._evaluate(dry_run=False)
        return self._results

    def sweep(
        self, given: Sequence[Value], dry_run: bool = True, lanes: int = 0
    ) -> tuple[Sequence[Value], Sequence[Value]]:
        """The outline's results, and the derivatives for these seeds or tangents."""
        outline, reverse = self.derivative.outline, self.derivative.reverse
        wrt, outputs = self.inputs.leaves, self.output.leaves
        types = (
            [self.leaves[k].type for k in wrt] if reverse else [outline.types[k] for k in outputs]
        )
        if lanes or reverse:
            types = [_in_new_memory(type, stacked=bool(lanes)) for type in types]
        attr = ops.Derivative(outline.name, (*outline.types, *types), wrt, outputs, dry_run, lanes)
        code = ops.GRADIENT if reverse else ops.TANGENT
        results = self.b.emit_all(code, *self.leaves, *given, attr=attr)
        return results[: len(outline.types)], results[len(outline.types) :]

    def _evaluate(self, dry_run: bool) -> Sequence[Value]:
        """No derivative, but with its check that what is written overlaps nothing."""
        outline = self.derivative.outline
        attr = ops.Derivative(outline.name, outline.types, (), (), dry_run)
        return self.b.emit_all(ops.TANGENT, *self.leaves, attr=attr)

    def _side(self, incoming: bool) -> Sequence[Value]:
        """The values that the incoming or the outgoing derivatives are shaped like."""
        if incoming != self.derivative.reverse:
            return [self.leaves[k] for k in self.inputs.leaves]
        if self._outputs is None and self.output.is_scalars:
            self._outputs = list(map(zero, self.output.types))
        elif self._outputs is None:
            results = self._evaluate(dry_run=True)
            self._outputs = [results[k] for k in self.output.leaves]
        return self._outputs

    def _unit_sweeps(self, leaf: int) -> list[Value]:
        """For each outgoing leaf, its block against one incoming leaf."""
        b, incoming, reverse = self.b, self._side(incoming=True), self.derivative.reverse
        shape, one = b.shape(incoming[leaf]), const(1, element_of(incoming[leaf].type))
        count = reduce(b.mul, [const(1), *shape])

        def units(start: Value, size: Value) -> list[Value]:
            stacks = [b.alloc(element_of(x.type), [size, *b.shape(x)], True) for x in incoming]
            b.for_loop(
                size,
                (),
                lambda k: b.store(stacks[leaf], one, [k, *_index(b, b.add(start, k), shape)]),
            )
            return stacks

        def block(like: Value) -> Value:
            extents = [*shape, *b.shape(like)] if reverse else [*b.shape(like), *shape]
            return b.alloc(element_of(like.type), extents)

        def place(k: Value, position: int, at: Sequence[Value], element: Value) -> None:
            own = _index(b, k, shape)
            b.store(blocks[position], element, [*own, *at] if reverse else [*at, *own])

        blocks = list(map(block, self._side(incoming=False)))
        self._each_group(count, units, place)
        return blocks

    def _sweep_all(self, count: Value, group: _Group) -> list[Value]:
        b, outgoing = self.b, self._side(incoming=False)
        stacks = [b.alloc(element_of(like.type), [count, *b.shape(like)]) for like in outgoing]
        self._each_group(
            count, group, lambda k, j, at, element: b.store(stacks[j], element, [k, *at])
        )
        return stacks

    def _each_group(self, count: Value, group: _Group, place: _Place) -> None:
        """Sweep `count` seeds or tangents. So few as to stay in registers go one at a time."""
        b, is_static = self.b, isinstance(count, Const)
        known = int(count.value) if isinstance(count, Const) else MOST_LANES
        lanes = 1 if is_static and known <= LARGEST_STATIC_EXTENT else lanes_for(known)

        def run(number: Value) -> None:
            start = b.mul(number, lanes)
            size = b.emit(ops.MIN, b.sub(count, start), lanes) if lanes > 1 else const(1)
            for j, stack in enumerate(self.sweep(group(start, size), lanes=lanes)[1]):
                b.for_each([size, *b.shape(stack)[1:]], partial(copy, start, j, stack))

        def copy(start: Value, position: int, stack: Value, at: Sequence[Value]) -> None:
            place(b.add(start, at[0]), position, at[1:], b.load(stack, at))

        b.for_loop(b.emit(ops.FLOORDIV, b.add(count, lanes - 1), lanes), (), run)


def _index(b: Builder, flat: Value, shape: Sequence[Value]) -> list[Value]:
    """The element that comes at this place in C order."""
    inner: list[Value] = []
    for extent in reversed(shape[1:]):
        inner.insert(0, b.emit(ops.MOD, flat, extent))
        flat = b.emit(ops.FLOORDIV, flat, extent)
    return [flat, *inner] if shape else []


def _in_new_memory(type: Type, stacked: bool) -> Type:
    extents = type.extents if isinstance(type, Array) else ()
    if not stacked and not isinstance(type, Array):
        return type
    return Array(element_of(type), (None,) * stacked + extents)
