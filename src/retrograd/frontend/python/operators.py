"""What an operator or a subscript does, for any sort of operand."""

import ast
import operator
from dataclasses import fields, is_dataclass
from functools import partial
from typing import Any

import numpy as np

from retrograd.frontend.arrays.creation import list_keeps
from retrograd.frontend.arrays.lazy import elementwise, is_array
from retrograd.frontend.arrays.loop_nests import computed
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.operations import get_item, set_item, truth
from retrograd.frontend.core.values import (
    Compound,
    Instance,
    NdArray,
    Number,
    Object,
    class_of,
    has_sort,
    is_sequence,
    tuple_of,
)
from retrograd.frontend.objects.comparisons import compare
from retrograd.frontend.objects.iterators import length, unpack
from retrograd.frontend.objects.strings import is_text, on_text, text_item
from retrograd.frontend.objects.unions import distribute, is_union, on_present
from retrograd.frontend.python.actions import READING
from retrograd.frontend.python.attributes import call_special, get_attribute, member_of
from retrograd.frontend.python.calls import as_data, call, call_lazily
from retrograd.frontend.python.containers import (
    allow_any_length,
    changeable,
    is_list_or_tuple,
    make_list,
    on_sequences,
    tuple_of_any_length,
)
from retrograd.frontend.python.fancy_indexing import gather, is_selection, scatter
from retrograd.frontend.python.scalars.arithmetic import OPERATORS, binary, on_elements, unary
from retrograd.frontend.python.scalars.numba import beside_array
from retrograd.ir import ops
from retrograd.ir.nodes import Const
from retrograd.language.errors import Unsupported
from retrograd.library.python import containers, iteration
from retrograd.library.registry import overridden
from retrograd.trees.kinds import NONE, Static
from retrograd.trees.sorts import ComplexSort, SetSort, SliceSort, ViewSort

_UNARY: dict[type, str] = {ast.USub: "__neg__", ast.UAdd: "__pos__", ast.Invert: "__invert__"}
_COMPARISONS: dict[type, tuple[str, str]] = {  # each method, and its reflection
    ast.Lt: ("__lt__", "__gt__"),
    ast.LtE: ("__le__", "__ge__"),
    ast.Gt: ("__gt__", "__lt__"),
    ast.GtE: ("__ge__", "__le__"),
    ast.Eq: ("__eq__", "__eq__"),
    ast.NotEq: ("__ne__", "__ne__"),
}


def method_name(op: ast.operator) -> str:
    return OPERATORS[type(op)].method if type(op) in OPERATORS else "matmul"


def operate(frame: Frame, op: ast.operator, left: Object, right: Object) -> Object:
    if is_text(left) or (is_text(right) and isinstance(op, ast.Mult)):
        return on_text(getattr(operator, f"__{method_name(op)}__"), frame, left, right)
    if is_union(left) or is_union(right):
        return on_present(frame, partial(operate, frame, op), left, right)
    name, arithmetic = method_name(op), OPERATORS.get(type(op))
    if has_sort(left, SetSort | ViewSort):
        left = call(frame, Static(set), [left])
    if name == "or" and all(issubclass(class_of(side), dict) for side in (left, right)):
        return call(frame, Static(iteration.merged), [left, right])
    if result := _by_methods(frame, f"__{name}__", f"__r{name}__", left, right):
        return result
    if arithmetic is None:
        return call_lazily(frame, Static(np.matmul), [left, right], {})
    if READING in (getattr(left, "sort", None), getattr(right, "sort", None)):
        numbers = (x.items[0] if has_sort(x, type(READING)) else x for x in (left, right))
        return Compound(READING, (binary(frame, arithmetic, *numbers),))
    taken_over: Object | None = overridden(frame, type(op), [left, right])
    if taken_over:
        return taken_over
    has_sequence = is_list_or_tuple(left) or is_list_or_tuple(right)
    has_scalar = any(isinstance(side, Number) and not side.weak for side in (left, right))
    if is_array(left) or is_array(right) or (has_sequence and has_scalar and name != "mul"):
        if frame.numba:
            left, right = beside_array(left, right), beside_array(right, left)
        return elementwise(frame, partial(on_elements, frame, arithmetic), left, right)
    return (
        on_sequences(frame, op, left, right)
        if has_sequence
        else binary(frame, arithmetic, left, right)
    )


def _by_methods(
    frame: Frame, name: str, reflected: str, left: Object, right: Object
) -> Object | None:
    """A subclass on the right goes first, if it has its own reflected method."""
    ways = [(name, left, right), (reflected, right, left)]
    one, other, is_arithmetic = class_of(left), class_of(right), reflected.startswith("__r")
    if one is other:
        ways = ways[:1] if is_arithmetic else ways
    elif issubclass(other, one) and isinstance(right, Instance | Compound | Static):
        is_own = member_of(frame, right, reflected) is not member_of(frame, left, reflected)
        ways = ways[::-1] if is_own or not is_arithmetic else ways
    return next(filter(None, (call_special(frame, *way) for way in ways)), None)


def operate_on_one(frame: Frame, op: ast.unaryop, operand: Object) -> Object:
    if is_union(operand):
        return on_present(frame, partial(operate_on_one, frame, op), operand)
    special: Object | None = overridden(frame, type(op), [operand])
    if special:
        return special
    if is_array(operand):
        return elementwise(frame, partial(unary, frame, op), operand)
    return call_special(frame, _UNARY[type(op)], operand) or unary(frame, op, operand)


def comparison(frame: Frame, op: ast.cmpop, left: Object, right: Object) -> Object:
    if is_union(left) or is_union(right):
        is_order = isinstance(op, ast.Lt | ast.LtE | ast.Gt | ast.GtE)
        return (on_present if is_order else distribute)(
            frame, partial(comparison, frame, op), left, right
        )
    taken_over: Object | None = overridden(frame, type(op), [left, right])
    if taken_over:
        return taken_over
    if type(op) not in _COMPARISONS:
        return compare(frame, op, left, right)
    left, right = _view_as_set(frame, left), _view_as_set(frame, right)
    if result := _by_methods(frame, *_COMPARISONS[type(op)], left, right):
        return result
    if isinstance(op, ast.NotEq) and (isinstance(left, Instance) or isinstance(right, Instance)):
        equal = truth(frame, comparison(frame, ast.Eq(), left, right))
        return Number(frame.b.emit(ops.NOT, equal))
    if is_array(left) or is_array(right):
        return elementwise(frame, partial(compare, frame, op), left, right)
    cls: Any = class_of(left)
    if cls is class_of(right) and not (isinstance(left, Compound) and isinstance(right, Compound)):
        if cls in (list, tuple) and isinstance(op, ast.Eq):
            return call(frame, Static(iteration.are_equal), [left, right])
        if is_dataclass(cls) and vars(cls).get(_COMPARISONS[type(op)][0]):
            names = [each.name for each in fields(cls) if each.compare]
            left, right = (
                tuple_of(get_attribute(frame, x, n) for n in names) for x in (left, right)
            )
    return compare(frame, op, left, right)


def _view_as_set(frame: Frame, value: Object) -> Object:
    """The keys of a dict compare as a set does, and so do its items."""
    is_set_like = has_sort(value, ViewSort) and value.sort != ViewSort("values")
    return call(frame, Static(set), [value]) if is_set_like else value


def subscript(frame: Frame, container: Object, key: Object) -> Object:
    if is_union(container):
        return on_present(frame, lambda each: subscript(frame, each, key), container)
    taken_over: Object | None = overridden(frame, ast.Subscript, [container, key])
    if taken_over:
        return taken_over
    if isinstance(container, NdArray):
        if is_union(key):
            return distribute(frame, partial(subscript, frame, container), key)
        if is_selection(container, key := _as_key(frame, container, key)):
            return gather(frame, container, key)
    if isinstance(container, Static) and is_text(container):
        return text_item(frame, container, key)
    if is_sequence(container) and has_sort(key, SliceSort):
        bounds = [bound for bound in key.items if bound != NONE]
        is_list = class_of(container) is list
        if all(isinstance(bound, Number) and isinstance(bound.value, Const) for bound in bounds):
            part = get_item(frame, container, key)
            return make_list(frame, unpack(frame, part)) if is_list else part
        if not is_list:
            allow_any_length(frame, "a slice of a tuple needs constant bounds")
        items = call(frame, Static(iteration.sliced), [container, key])
        return items if is_list else tuple_of_any_length(frame, items)
    return call_special(frame, "__getitem__", container, key) or get_item(frame, container, key)


def _as_key(frame: Frame, array: NdArray, key: Object) -> Object:
    """A tuple whose length is not a constant must have an index for each axis."""
    if not (isinstance(key, Instance) and class_of(key) is tuple):
        return as_data(frame, key)
    is_whole = frame.b.emit(ops.EQ, length(frame, key), array.type.rank)
    message = "a tuple whose length is not a constant must have an index for each axis"
    frame.b.check(is_whole, Unsupported, message)
    return tuple_of(unpack(frame, key, array.type.rank))


def store_item(frame: Frame, container: Object, key: Object, value: Object) -> Object:
    if is_union(container):
        return on_present(frame, lambda each: store_item(frame, each, key, value), container)
    if isinstance(container, NdArray) and container.listed and container.type.rank == 1:
        is_kept = isinstance(value, Number) and (
            list_keeps(container, value.type) or not container.weak
        )
        container = container if is_kept else changeable(frame, container)
    if isinstance(container, NdArray):
        if is_union(key) or is_union(value):
            return distribute(frame, partial(store_item, frame, container), key, value)
        key, value = _as_key(frame, container, key), as_data(frame, value)
        if is_selection(container, key):
            scatter(frame, container, key, value)
            return NONE
    elif not has_sort(container, ComplexSort):
        value = computed(frame, value)
    if call_special(frame, "__setitem__", container, key, value) is None:
        set_item(frame, container, key, value)
    return NONE


def update_list(frame: Frame, op: ast.operator, items: Object, operand: Object) -> Object:
    """`+=` and `*=`, which change the list itself."""
    if not isinstance(op, ast.Add):
        repeated = on_sequences(frame, op, items, operand)
        call(frame, Static(containers.List.clear), [items := changeable(frame, items)])
        operand = repeated
    return call(frame, Static(containers.List.__iadd__), [changeable(frame, items), operand])
