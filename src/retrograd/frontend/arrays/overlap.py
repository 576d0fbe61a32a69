"""Keeps an assignment to an array from overwriting what its source has yet to read."""

from dataclasses import replace
from functools import partial, reduce

from retrograd.analysis.aliases import base
from retrograd.frontend.arrays.loop_nests import ONE, ZERO, all_of, shape_of, stored, within
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.values import LazyArray, NdArray, Object
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.folding import fold_access
from retrograd.ir.nodes import FALSE, TRUE, Value


def separated(frame: Frame, target: Value, source: Object) -> tuple[Object, Value]:
    """The source, copied where it is likely to overlap, and a test that the rest does not."""
    b = frame.b
    source = _with_small_copies(frame, target, source)
    parts = list(within(source))
    read = [part.value for part in parts if isinstance(part, NdArray) and part.value is not target]
    read += [array for part in parts if isinstance(part, LazyArray) for array in part.gathered]
    is_safe = all_of(b, [apart(b, target, array) for array in read])
    if is_safe is FALSE:
        assert isinstance(source, NdArray | LazyArray)
        return stored(frame, source), TRUE
    return source, is_safe


def _with_small_copies(frame: Frame, target: Value, source: Object) -> Object:
    """A row that is broadcast over the target is cheaper to copy than the whole result."""
    if isinstance(source, LazyArray):
        parts = tuple(_with_small_copies(frame, target, part) for part in source.parts)
        return replace(source, parts=parts)
    if not isinstance(source, NdArray):
        return source
    b = frame.b
    own, whole = (sum(n is not ONE for n in s) for s in (shape_of(b, source), b.shape(target)))
    is_worthwhile = own < whole and apart(b, target, source.value) is FALSE
    return stored(frame, source) if is_worthwhile else source


def apart(b: Builder, first: Value, second: Value) -> Value:
    """A test that two arrays share no element; FALSE if it is unlikely to be worth making."""
    (root, spans), (other_root, other_spans) = _box(b, first), _box(b, second)
    if root is not other_root:
        roots = base(root), base(other_root)
        if roots[0] is roots[1]:
            return FALSE
        made = [each.op is not None and each.op.code is ops.ALLOC for each in roots]
        given = [each.op is None and each.depth == 0 for each in roots]
        if all(made) or (any(made) and any(given)):
            return TRUE
        return b.emit(ops.NOT, b.emit(ops.OVERLAPS, first, second))
    tests: list[Value] = [FALSE]
    for extent, span, other in zip(b.shape(root), spans, other_spans, strict=True):
        if span != other and (ZERO, b.sub(extent, 1)) not in (span, other):
            test = b.emit(ops.OR, _precedes(b, span, other), _precedes(b, other, span))
            is_one_line = span[0] is span[1] or other[0] is other[1]
            tests.append(test if is_one_line or test is TRUE else FALSE)
    return reduce(partial(b.emit, ops.OR), tests)


def _box(b: Builder, view: Value) -> tuple[Value, list[tuple[Value, Value]]]:
    """The array beneath a view, and the first and last index that it takes on each axis."""
    shape = b.shape(view)
    root, *firsts = fold_access(b, ops.LOAD, (view, *[ZERO] * len(shape)))
    _, *lasts = fold_access(b, ops.LOAD, (view, *(b.sub(extent, 1) for extent in shape)))
    return root, list(zip(firsts, lasts, strict=True))


def _precedes(b: Builder, span: tuple[Value, Value], other: tuple[Value, Value]) -> Value:
    return b.emit(ops.LT, b.emit(ops.MAX, *span), b.emit(ops.MIN, *other))
