"""The family of derivatives, each built from `gradient` and `tangent` ops on an outline."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.values import NdArray, Number, Object, kind_of, tuple_of
from retrograd.frontend.derivatives.leaves import (
    Part,
    derivative_of,
    fitted,
    float_leaves,
    parts_of,
    shaped,
    zeros_like,
)
from retrograd.frontend.derivatives.outlining import OutlinedCall
from retrograd.frontend.objects.closures import freeze
from retrograd.frontend.python.calls import Keywords, dict_of
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import Value, const
from retrograd.ir.types import Array, Layout, Type
from retrograd.trees.kinds import (
    ArrayKind,
    CompoundKind,
    Kind,
    NumberKind,
    describe,
    is_sequence_tag,
    leaf_types,
)


@dataclass(frozen=True, slots=True)
class Linearisation:
    """An outline, with the leaves that vary and the results that are differentiated."""

    name: str
    types: tuple[Type, ...]  # of all its results
    input: Kind
    wrt: tuple[int, ...]
    output: Kind
    outputs: tuple[int, ...]

    def evaluate(self, b: Builder, leaves: Sequence[Value], dry_run: bool) -> Sequence[Value]:
        """No derivative, but with its check that what is written overlaps nothing."""
        attr = ops.Derivative(self.name, self.types, (), (), dry_run)
        return b.emit_all(ops.TANGENT, *leaves, attr=attr)

    def sweep(
        self,
        b: Builder,
        leaves: Sequence[Value],
        given: Sequence[Value],
        reverse: bool,
        dry_run: bool = True,
    ) -> tuple[Sequence[Value], Sequence[Value]]:
        """The outline's results, and the derivatives for these seeds or tangents."""
        if reverse:
            types = [_contiguous(leaves[k].type) for k in self.wrt]
        else:
            types = [self.types[k] for k in self.outputs]
        attr = ops.Derivative(self.name, (*self.types, *types), self.wrt, self.outputs, dry_run)
        results = b.emit_all(ops.GRADIENT if reverse else ops.TANGENT, *leaves, *given, attr=attr)
        return results[: len(self.types)], results[len(self.types) :]


def linearise(
    frame: Frame,
    callee: Object,
    args: Sequence[Object],
    keywords: Keywords,
    varied: int | Sequence[int],
    has_aux: bool = False,
) -> tuple[OutlinedCall, Linearisation]:
    """`varied` counts through the arguments and then the keywords. A sequence gives a tuple."""
    values = [freeze(frame, each) for each in (callee, tuple_of(args), dict_of(keywords))]
    call = OutlinedCall(frame, values)
    kinds = [kind_of(freeze(frame, each)) for each in (callee, *args, *keywords.values())]
    positions = [1 + k for k in ([varied] if isinstance(varied, int) else varied)]
    wrt: list[int] = []
    for k in positions:
        if not (own := float_leaves(kinds[k], sum(len(leaf_types(each)) for each in kinds[:k]))):
            hint = "pass floats, or choose other argnums"
            raise frame.refusal(f"cannot differentiate by {describe(kinds[k])}", hint)
        wrt += own
    chosen = tuple(kinds[k] for k in positions)
    input, output = (
        chosen[0] if isinstance(varied, int) else CompoundKind(tuple, chosen),
        call.result,
    )
    if has_aux:
        if not (
            isinstance(output, CompoundKind)
            and is_sequence_tag(output.tag)
            and len(output.items) == 2
        ):
            raise frame.refusal(
                f"has_aux needs a pair, not {describe(output)}", "return (value, aux)"
            )
        output = output.items[0]
    name, types, outputs = call.outline.name, call.outline.types, tuple(float_leaves(output))
    return call, Linearisation(name, types, input, tuple(wrt), output, outputs)


def value_and_gradient(call: OutlinedCall, linear: Linearisation) -> tuple[Object, Object]:
    frame, b, kind = call.frame, call.frame.b, linear.output
    scalar = isinstance(kind, NumberKind) or (isinstance(kind, ArrayKind) and not kind.type.rank)
    if not scalar or not linear.outputs:
        raise frame.refusal(
            f"a gradient needs a scalar float result, but the function returns {describe(kind)}",
            "use vjp or jacobian for arrays, and has_aux for extra results",
        )
    type = linear.types[0]
    seed = _unit(b, b.alloc(type.element, []), ()) if isinstance(type, Array) else const(1, type)
    results, gradient = linear.sweep(b, call.leaves, [seed], reverse=True, dry_run=False)
    return call.finish(results), derivative_of(frame, linear.input, iter(gradient))


def value_and_tangent(
    call: OutlinedCall, linear: Linearisation, tangents: Object, batched: bool
) -> tuple[Object, Object]:
    frame, b = call.frame, call.frame.b
    parts = parts_of(frame, linear.input, tangents, "a tangent")
    likes = [call.leaves[k] for k in linear.wrt]
    if batched:
        shapes = linear.evaluate(b, call.leaves, dry_run=True)
        sweep = partial(linear.sweep, b, call.leaves, reverse=False)
        found = _each_lane(
            frame, sweep, parts, likes, [shapes[k] for k in linear.outputs], "a tangent"
        )
        results = linear.evaluate(b, call.leaves, dry_run=False)
    else:
        given = [fitted(frame, *pair, "a tangent") for pair in zip(parts, likes, strict=True)]
        results, found = linear.sweep(b, call.leaves, given, reverse=False, dry_run=False)
        found = [b.copy(each) if isinstance(each.type, Array) else each for each in found]
    return call.finish(results), derivative_of(frame, linear.output, iter(found))


def pull_back(
    frame: Frame,
    linear: Linearisation,
    leaves: Sequence[Value],
    likes: Sequence[Value],
    seed: Object,
    batched: bool,
) -> Object:
    """Evaluates the call again, on `leaves` as they were on entry. `likes` are its outputs."""
    parts = parts_of(frame, linear.output, seed, "a seed")
    sweep = partial(linear.sweep, frame.b, leaves, reverse=True)
    if batched:
        found = _each_lane(frame, sweep, parts, likes, [leaves[k] for k in linear.wrt], "a seed")
    else:
        _, found = sweep([fitted(frame, *p, "a seed") for p in zip(parts, likes, strict=True)])
    return derivative_of(frame, linear.input, iter(found))


def jacobian(call: OutlinedCall, linear: Linearisation, mode: str) -> Object:
    """One sweep for each element of the inputs, or of the outputs."""
    frame, b = call.frame, call.frame.b
    if not linear.outputs:
        raise frame.refusal("a Jacobian needs a result that holds floats", "return floats")
    results = linear.evaluate(b, call.leaves, dry_run=True)
    inputs, outputs = [call.leaves[k] for k in linear.wrt], [results[k] for k in linear.outputs]
    reverse = mode == "reverse" or (mode == "auto" and _known_size(outputs) < _known_size(inputs))
    blocks = [
        [b.alloc(_element(x if reverse else y), [*_shape(b, y), *_shape(b, x)]) for x in inputs]
        for y in outputs
    ]
    swept = outputs if reverse else inputs

    def fill(k: int, at: tuple[Value, ...]) -> None:
        given = [zeros_like(b, each) for each in swept]
        given[k] = _unit(b, given[k], at)
        _, found = linear.sweep(b, call.leaves, given, reverse)
        for j, value in enumerate(found):
            if reverse:
                _place(b, blocks[k][j], value, before=at)
            else:
                _place(b, blocks[j][k], value, after=at)

    for k, leaf in enumerate(swept):
        b.for_each(_shape(b, leaf), partial(fill, k))
    call.finish(linear.evaluate(b, call.leaves, dry_run=False))
    remaining = (block for row in blocks for block in row)

    def next_block(_: Kind) -> Object:
        block = NdArray(next(remaining))
        return block if block.type.rank else Number(b.load(block.value, ()), weak=False)

    return shaped(frame, linear.output, lambda _: shaped(frame, linear.input, next_block))


def _each_lane(
    frame: Frame,
    sweep: Callable[[list[Value]], tuple[Sequence[Value], Sequence[Value]]],
    parts: Sequence[Part],
    incoming: Sequence[Value],
    outgoing: Sequence[Value],
    role: str,
) -> Sequence[Value]:
    """A sweep for each lane of `parts`, which stand beside `incoming`, stacked like `outgoing`."""
    b = frame.b
    arrays = [part for part in parts if isinstance(part, NdArray) and part.type.rank]
    if not arrays or len(arrays) < sum(part is not None for part in parts):
        raise frame.refusal(f"{role} of a batch needs a leading lane axis", "pass arrays")
    count = b.dim(arrays[0].value, 0)
    for array in arrays:
        own = b.dim(array.value, 0)
        message = f"{role} must have {{0}} lanes like the first, not {{1}}"
        b.check(b.emit(ops.EQ, count, own), ValueError, message, count, own)
    stacks = [b.alloc(_element(like), [count, *_shape(b, like)]) for like in outgoing]

    def lane(k: Value) -> None:
        picked = [part and NdArray(b.emit(ops.PICK, part.value, k, attr=0)) for part in parts]
        _, found = sweep([fitted(frame, *p, role) for p in zip(picked, incoming, strict=True)])
        for stack, value in zip(stacks, found, strict=True):
            _place(b, stack, value, before=(k,))

    b.for_loop(count, (), lane)
    return stacks


def _place(
    b: Builder,
    block: Value,
    value: Value,
    before: Sequence[Value] = (),
    after: Sequence[Value] = (),
) -> None:
    def store(at: tuple[Value, ...]) -> None:
        element = b.load(value, at) if isinstance(value.type, Array) else value
        b.store(block, element, [*before, *at, *after])

    b.for_each(_shape(b, value), store)


def _unit(b: Builder, zeros: Value, at: Sequence[Value]) -> Value:
    one = const(1, _element(zeros))
    if not isinstance(zeros.type, Array):
        return one
    b.store(zeros, one, at)
    return zeros


def _known_size(leaves: Sequence[Value]) -> float:
    """How many elements they hold; infinite if that is known only at run time."""
    extents = (leaf.type.extents if isinstance(leaf.type, Array) else () for leaf in leaves)
    return sum(math.inf if None in each else math.prod(filter(None, each)) for each in extents)


def _shape(b: Builder, leaf: Value) -> tuple[Value, ...]:
    return b.shape(leaf) if isinstance(leaf.type, Array) else ()


def _element(leaf: Value) -> Type:
    return leaf.type.element if isinstance(leaf.type, Array) else leaf.type


def _contiguous(type: Type) -> Type:
    return replace(type, layout=Layout.CONTIGUOUS) if isinstance(type, Array) else type
