"""`copy.copy` and `copy.deepcopy`.

What is shared inside a value stays shared inside its deep copy. Where the value's kind has room for
two arrays or instances that could be one, a *memo* lists those met so far, beside their copies.
"""

import copy
import inspect
import random
import sys
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from enum import Enum
from functools import partial, reduce
from logging import Logger
from types import EllipsisType, FunctionType

import numpy as np

from retrograd.frontend.arrays.loop_nests import stored
from retrograd.frontend.core.branches import choose
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.globals import as_changing
from retrograd.frontend.core.values import (
    Compound,
    Instance,
    Maybe,
    NdArray,
    Number,
    Object,
    class_of,
    dict_of,
    has_sort,
    kind_of,
    tuple_of,
    what,
)
from retrograd.frontend.objects.columns import new_container
from retrograd.frontend.objects.instances import (
    IDENTITY,
    are_one,
    current,
    load_field,
    new_instance,
)
from retrograd.frontend.objects.iterators import IteratorSort
from retrograd.frontend.objects.links import LinkSort
from retrograd.frontend.objects.unions import distribute
from retrograd.frontend.python.attributes import AttributesSort, call_special, member_of
from retrograd.frontend.python.calls import call
from retrograd.frontend.source.definitions import is_handwritten
from retrograd.ir import ops
from retrograd.ir.nodes import Value
from retrograd.library.python import containers, iteration
from retrograd.library.registry import emits, emitter
from retrograd.trees.kinds import NONE, UNBOUND, ArrayKind, InstanceKind, Kind, Static
from retrograd.trees.sorts import (
    PARTIAL,
    ColumnSort,
    ComplexSort,
    MethodSort,
    RandomSort,
    Sort,
    StructuredSort,
)
from retrograd.trees.subclasses import FOREIGN_PACKAGES, is_ordinary

_IMMUTABLE = str, bytes, int, type, type(None), EllipsisType, Enum, Logger, np.dtype, np.ufunc
_UNCOPIED = LinkSort, MethodSort, IteratorSort, AttributesSort
_PICKLING = "__getstate__", "__setstate__", "__reduce__", "__reduce_ex__"  # which `copy` would call
_MEASURES = ops.DIM, ops.STRIDE


@dataclass(frozen=True)
class _Memo(Sort):
    """For each of these classes of part, its items have a list of originals and one of copies."""

    classes: tuple[Hashable, ...]


@emits(copy.copy)
def _shallow_copy(frame: Frame, x: Object) -> Object:
    return distribute(frame, partial(_copy, frame, None), x)


@emits(copy.deepcopy)
def _deep_copy(frame: Frame, x: Object, memo: Object = NONE) -> Object:
    if has_sort(memo, _Memo):  # a `__deepcopy__` has handed it on
        return _deep_part(frame, memo, x)
    layouts, x = frame.session.layouts, _captured(frame, x)
    counts = Counter(_parts(layouts.resolve(kind_of(x))))
    repeated = [part for part, count in counts.items() if count > 1]
    for origin in repeated:
        if isinstance(origin, str):  # a list that is held as its items has no identity
            layouts.promote(origin)
    lists = [
        new_container(frame, containers.List, f"{frame.site} memo {k}")
        for k in range(2 * len(repeated))
    ]
    return _deep_part(frame, Compound(_Memo(tuple(repeated)), tuple(lists)), x)


def _class_of_part(kind: Kind) -> Hashable:
    """The same for any two parts that may be one object. None for a part that cannot change."""
    if isinstance(kind, ArrayKind):
        return kind.type.element, kind.type.rank, kind.listed
    return (
        kind
        if isinstance(kind, InstanceKind)
        else getattr(getattr(kind, "sort", 0), "origin", None)
    )


def _parts(kind: Kind) -> Iterator[Hashable]:
    """The class of each part that can change, and twice if there may be any number of it."""
    if isinstance(sort := getattr(kind, "sort", None), ColumnSort):
        yield from 2 * [*_parts(sort.item)]
        return
    if (own := _class_of_part(kind)) is not None:
        yield own
    for child in kind.children or ():
        yield from _parts(child)


@emitter
def _deep_part(frame: Frame, memo: Compound, value: Object) -> Object:
    def copied(value: Object) -> Object:
        assert isinstance(memo.sort, _Memo)
        own = _class_of_part(frame.session.layouts.resolve(kind_of(value)))
        if own not in memo.sort.classes or not isinstance(value, NdArray | Instance):
            return _copy(frame, memo, value)
        place = 2 * memo.sort.classes.index(own)
        helpers = Static(_is_same), _partial(_first_copy, memo)
        found = call(
            frame, Static(iteration.memoised), [*memo.items[place : place + 2], value, *helpers]
        )
        if isinstance(found, NdArray) and isinstance(value, NdArray):  # the memo forgets extents
            exact = replace(found.type, extents=value.type.extents)
            return NdArray(frame.b.coerce(found.value, exact), found.listed)
        return found

    return distribute(frame, copied, value)


@emitter
def _first_copy(frame: Frame, memo: Compound, value: Object) -> Object:
    return _copy(frame, memo, value)


@emitter
def _is_same(frame: Frame, first: Object, second: Object) -> Object:
    """Two arrays are taken for one if they are the same view of the same memory."""
    b = frame.b
    if isinstance(first, Instance) and isinstance(second, Instance):
        frame.session.layouts.assigned.add((current(frame, first).kind, IDENTITY))
        return Number(are_one(frame, first, second))
    assert isinstance(first, NdArray) and isinstance(second, NdArray)
    views, tests = [first.value, second.value], list[Value]()
    for axis in range(first.type.rank):
        tests += [b.emit(ops.EQ, *(b.emit(m, v, attr=axis) for v in views)) for m in _MEASURES]
    for axis in range(first.type.rank):
        counts = [b.emit(ops.MIN, b.dim(view, axis), 1) for view in views]
        pairs = zip(views, counts, strict=True)
        views = [b.emit(ops.SLICE, view, 0, count, 1, attr=axis) for view, count in pairs]
    return Number(reduce(partial(b.emit, ops.AND), tests, b.emit(ops.OVERLAPS, *views)))


def _partial(function: object, memo: Compound) -> Object:
    return Compound(PARTIAL, (Static(function), tuple_of([memo]), dict_of({})))


def _captured(frame: Frame, value: Object) -> Object:
    if isinstance(value, Static) and is_ordinary(class_of(value)):
        frame.session.layouts.changing.setdefault(id(value.object), value.object)
    return as_changing(frame, value)


def _copy(frame: Frame, memo: Compound | None, value: Object) -> Object:
    """A new object, which is a deep copy if there is a memo."""
    hook = ("__deepcopy__", value, memo) if memo else ("__copy__", value)
    if special := call_special(frame, *hook):
        return special
    value, cls = _captured(frame, value), class_of(value)
    if cls in (list, dict, set):
        each = _partial(_deep_part, memo) if memo else NONE
        return call(frame, Static(iteration.copied), [value, each])
    if isinstance(value, NdArray):
        return stored(frame, value)
    if has_sort(value, ComplexSort | StructuredSort) or (
        has_sort(value, RandomSort) and cls is random.Random
    ):  # its items are parts of one whole
        return value.rebuild([_copy(frame, memo, item) for item in value.items])
    if _is_immutable(value):
        return value
    has_hooks = any(_is_users(member_of(frame, value, name)) for name in _PICKLING)
    if not (has_hooks or (cls.__name__ == "RandomState" and not memo)):  # which half shares a state
        if isinstance(value, Compound) and not isinstance(value.sort, _UNCOPIED):
            return value.rebuild([_part(frame, memo, *each) for each in enumerate(value.items)])
        if isinstance(value, Instance) and value.kind.cls is cls:
            return _copy_instance(frame, memo, current(frame, value))
        if isinstance(value, Static) and not memo and not is_ordinary(cls):
            return value  # whose attributes nothing can assign
    raise frame.refusal(f"{what(value)} cannot be copied", "make a new one from its parts")


def _is_immutable(value: Object) -> bool:
    if isinstance(value, Static):
        return isinstance(value.object, _IMMUTABLE) or inspect.isroutine(value.object)
    return not isinstance(value, Compound | Instance) or class_of(value) is FunctionType


def _is_users(method: object) -> bool:
    package = str(getattr(method, "__module__", "")).partition(".")[0]
    return is_handwritten(method) and package not in FOREIGN_PACKAGES | sys.stdlib_module_names


def _part(frame: Frame, memo: Compound | None, label: object, value: Object) -> Object:
    """Each label is a place of its own, so that the copies of unlike lists do not widen alike."""
    context, frame.context = frame.context, f"{frame.context}{label} "
    try:
        return _deep_part(frame, memo, value) if memo else value
    finally:
        frame.context = context


def _copy_instance(frame: Frame, memo: Compound | None, instance: Instance) -> Instance:
    fields = {}
    for name in instance.kind.names:
        if isinstance(field := load_field(frame, instance, name), Maybe):
            present = partial(_part, frame, memo, name, field.content)
            fields[name] = choose(frame, field.assigned, present, lambda: UNBOUND)
        else:
            fields[name] = _part(frame, memo, name, field)
    return new_instance(frame, instance.kind.cls, fields)
