"""Structured arrays and their records, restated on the array that each field is held in.

    particles[i]["mass"]   ->   mass[i, ...][()]

A record is a view, as NumPy's is, so its fields are arrays with only their own axes.
"""

import ast
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from retrograd.frontend.arrays.loop_nests import computed
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.operations import Items, get_item, items_of, set_item
from retrograd.frontend.core.values import (
    Compound,
    Number,
    Object,
    class_of,
    has_sort,
    ir_values,
    is_sequence,
    literal,
    tuple_of,
    what,
)
from retrograd.frontend.intrinsics.complexes.dispatch import is_numerical
from retrograd.frontend.intrinsics.staging import python_value
from retrograd.frontend.python.calls import call
from retrograd.frontend.python.operators import store_item, subscript
from retrograd.language.signatures import signature_of
from retrograd.library.numpy import records
from retrograd.library.registry import OVERRIDES
from retrograd.trees.fields import RECORD_OF, can_split, carriers, is_readable
from retrograd.trees.kinds import NONE, Static
from retrograd.trees.sorts import METHOD, SLICE, StructuredSort

_REST, _ALL, _NO_INDEX = Static(...), Compound(SLICE, (NONE,) * 3), tuple_of(())
_BY_FIELD = "apply it to each field, as a['x']"
_ARRAY_OF = {record: array for array, record in RECORD_OF.items()}


def _sort(a: Compound) -> StructuredSort:
    assert isinstance(a.sort, StructuredSort)
    return a.sort


def _is_record(a: Compound) -> bool:
    return _sort(a).cls in _ARRAY_OF


def _fields(a: Compound) -> Iterator[tuple[Object, np.dtype[Any]]]:
    return zip(a.items, carriers(_sort(a).dtype), strict=True)


def _shape(frame: Frame, a: Compound) -> Compound:
    field, carrier = next(_fields(a))
    extents = call(frame, Static(np.shape), [field]).children or ()
    if len(extents) < carrier.ndim:
        frame.fail(IndexError, "too many indices for array")
    return tuple_of(extents[: len(extents) - carrier.ndim])


def _with_own_axes(shape: Object, carrier: np.dtype[Any]) -> Compound:
    return tuple_of(
        [*(shape.items if is_sequence(shape) else [shape]), *map(literal, carrier.shape)]
    )


# Items


def _names_in(key: Object) -> list[str]:
    """Those of a key that is a list of them."""
    items = key.items if is_sequence(key) and class_of(key) is list else ()
    names = [each.object for each in items if isinstance(each, Static) and class_of(each) is str]
    return names if len(names) == len(items) else []


def _field(frame: Frame, a: Compound, key: Object) -> Object | None:
    """The array of the field that a name picks or, in a record, a number."""
    dtype, names = _sort(a).dtype, _sort(a).labels
    if _is_record(a) and isinstance(key, Number):
        if not -len(names) <= (position := python_value(frame, key)) < len(names):
            frame.fail(IndexError, f"invalid index ({position})")
        key = Static(names[position])
    if class_of(key) is not str:
        return None
    if (name := python_value(frame, key)) not in names:
        frame.fail(ValueError, f"no field of name {name}")
    if not is_readable(dtype[name]):
        message = f"the field `{name}` has the dtype {dtype[name]}, which is not supported"
        raise frame.refusal(message, "select by it before the call")
    return a.items[names.index(name)]


def _some_fields(frame: Frame, a: Compound, names: list[str]) -> Compound:
    sort = _sort(a)
    for name in sorted({*names} - {*sort.labels}):
        frame.fail(KeyError, name)
    fields = tuple(a.items[sort.labels.index(name)] for name in names)
    return Compound(StructuredSort(sort.dtype[names], sort.cls), fields)


def _indices(key: Object) -> Sequence[Object]:
    return key.items if is_sequence(key) and class_of(key) is not list else [key]


def _within(key: Object, carrier: np.dtype[Any]) -> Compound:
    """The key for a field's array, which leaves the field's own axes alone."""
    indices = _indices(key)
    return tuple_of([*indices, *([_ALL] * carrier.ndim if _REST in indices else [_REST])])


@get_item.register(StructuredSort)
def _item(frame: Frame, a: Compound, key: Object) -> Object:
    if (field := _field(frame, a, key)) is not None:
        return subscript(frame, field, _NO_INDEX) if _is_record(a) else field
    if names := _names_in(key):
        return _some_fields(frame, a, names)
    sort, keys = _sort(a), (_within(key, carrier) for _, carrier in _fields(a))
    parts = [computed(frame, subscript(frame, *each)) for each in zip(a.items, keys, strict=True)]
    cls = _ARRAY_OF.get(sort.cls, sort.cls)
    if not _shape(frame, a.rebuild(parts)).items and _REST not in _indices(key):
        cls = RECORD_OF[cls]
    return Compound(StructuredSort(sort.dtype, cls), tuple(parts))


@set_item.register(StructuredSort)
def _assign(frame: Frame, a: Compound, key: Object, value: Object) -> None:
    if (field := _field(frame, a, key)) is not None:
        if value is not field:  # as it is after `a["x"] += v`
            store_item(frame, field, _NO_INDEX if _is_record(a) else _REST, value)
    elif names := _names_in(key):
        _assign(frame, _some_fields(frame, a, names), _REST, value)
    else:
        for (field, carrier), part in zip(_fields(a), _spread(frame, a, value), strict=True):
            store_item(frame, field, _within(key, carrier), part)


def _spread(frame: Frame, a: Compound, value: Object) -> Sequence[Object]:
    """What each field gets when a value is assigned to whole records. Fields pair by position."""
    dtype, count = _sort(a).dtype, len(a.items)
    if is_sequence(value) and class_of(value) is list:
        value = call(frame, Static(np.array), [value, Static(dtype)])
    if has_sort(value, StructuredSort):
        source = _sort(value).dtype
        if _layout(source) == _layout(dtype):
            # Fields in another order may be this array's own, each of which must be read first.
            return (value if source.names == dtype.names else _copy(frame, value)).items
    elif all(is_readable(dtype[k]) for k in range(count)):
        if isinstance(value, Number):
            return [value] * count
        if is_sequence(value):
            if len(value.items) != count:
                message = f"could not assign tuple of length {len(value.items)} to structure"
                frame.fail(ValueError, f"{message} with {count} fields.")
            return value.items
    raise frame.refusal(f"{what(value)} cannot be assigned to these records", "assign each field")


def _layout(dtype: np.dtype[Any]) -> list[Any]:
    """What must agree for fields to be assigned one by one."""
    fields = (dtype[name] for name in dtype.names or ())
    return [each.shape if is_readable(each) else str(each) for each in fields]


@items_of.register(StructuredSort)
def _rows(frame: Frame, a: Compound) -> Items:
    if _is_record(a):
        return items_of(frame, _as_tuple(frame, a))
    if not (extents := ir_values(_shape(frame, a))):
        frame.fail(TypeError, "iteration over a 0-d array")
    return Items(extents[0], lambda k: _item(frame, a, Number(k)))


def _as_tuple(frame: Frame, record: Compound) -> Compound:
    return tuple_of(_item(frame, record, Static(name)) for name in _sort(record).labels)


# Functions. Each takes its target's arguments.


def _made(
    maker: object, frame: Frame, shape: Object, dtype: Static, *, cls: type = np.ndarray
) -> Compound:
    own = dtype.object
    if maker is np.ones and not all(is_readable(own[name]) for name in own.names):
        raise frame.refusal("np.ones needs fields that are all numbers", "use np.zeros")
    fields = (
        call(frame, Static(maker), [_with_own_axes(shape, each), Static(each.base)])
        for each in carriers(own)
    )
    return Compound(StructuredSort(own, cls), tuple(fields))


def _made_like(maker: object, frame: Frame, a: Compound) -> Object:
    cls = _ARRAY_OF.get(_sort(a).cls, _sort(a).cls)
    return _made(maker, frame, _shape(frame, a), Static(_sort(a).dtype), cls=cls)


def _copy(frame: Frame, a: Compound) -> Compound:
    return a.rebuild([call(frame, Static(np.copy), [field]) for field in a.items])


def _as_array(copies: bool, frame: Frame, a: Object, dtype: Object = NONE) -> Object:
    if has_sort(a, StructuredSort) and dtype in (NONE, Static(_sort(a).dtype)):
        return Compound(
            StructuredSort(_sort(a).dtype, np.ndarray), (_copy(frame, a) if copies else a).items
        )
    if dtype == NONE and is_sequence(a) and has_sort(a.items[0], StructuredSort):
        dtype = Static(_sort(a.items[0]).dtype)
    if not _is_structured_dtype(dtype):
        raise frame.refusal(f"{what(a)} cannot be converted to a plain array", _BY_FIELD)
    return call(frame, Static(records.converted), [a, dtype])


def _reshape(frame: Frame, a: Compound, *shape: Object) -> Object:
    extents = shape[0] if len(shape) == 1 else tuple_of(shape)
    given = ([field, _with_own_axes(extents, carrier)] for field, carrier in _fields(a))
    return a.rebuild([call(frame, Static(np.reshape), each) for each in given])


def _attribute(frame: Frame, a: Compound, name: Static, *default: Object) -> Object | None:
    key, sort = name.object, _sort(a)
    is_own = key in sort.labels and not hasattr(sort.cls, key)
    if is_own and (frame.numba or sort.cls in (np.recarray, np.record)):
        return _item(frame, a, name)
    if key == "dtype":
        return Static(sort.dtype)
    if key in ("shape", "ndim", "size"):
        return call(frame, Static(getattr(np, key)), [a])
    if key in _METHODS:
        return Compound(METHOD, (Static(_METHODS[key]), a))
    if not hasattr(sort.cls, key):
        message = f"{what(a)} has no attribute `{key}`"
        raise frame.mistake(AttributeError, message, "read a field as a['x']")
    raise frame.refusal(f"the attribute `{key}` of {what(a)} is not supported", _BY_FIELD)


def _assign_attribute(frame: Frame, a: Compound, name: Static, value: Object) -> Object:
    if name.object not in _sort(a).labels or hasattr(_sort(a).cls, name.object):
        raise frame.refusal(f"the attributes of {what(a)} cannot be assigned", "assign to a['x']")
    _attribute(frame, a, name)
    _assign(frame, a, name, value)
    return NONE


def _in_library(function: object, frame: Frame, *args: Object, **named: Object) -> Object:
    return call(frame, Static(function), [*args], named)


_METHODS = {
    **{name: getattr(np, name) for name in ("reshape", "ravel", "argsort")},
    **{name: getattr(np.ndarray, name) for name in ("copy", "astype", "sort")},
}
_EMITTERS: dict[object, Callable[..., Object | None]] = {
    getattr: _attribute,
    setattr: _assign_attribute,
    np.dtype: lambda frame, dtype: dtype,
    np.shape: _shape,
    np.ndim: lambda frame, a: literal(len(_shape(frame, a).items)),
    np.array: partial(_as_array, True),
    np.asarray: partial(_as_array, False),
    np.copy: partial(_as_array, True),
    np.ndarray.astype: partial(_as_array, True),
    np.ndarray.copy: _copy,
    np.reshape: _reshape,
    np.ravel: lambda frame, a: _reshape(frame, a, literal(-1)),
    **{maker: partial(_made, maker) for maker in (np.empty, np.zeros, np.ones)},
    **{
        getattr(np, f"{name}_like"): partial(_made_like, getattr(np, name))
        for name in ("empty", "zeros", "ones")
    },
    **{target: partial(_in_library, source) for target, source in records.FORMS.items()},
}
_MAKERS: tuple[object, ...] = np.empty, np.zeros, np.ones, np.array, np.asarray, np.ndarray.astype
_TAKE_A_DTYPE_AT = {np.dtype: 0, **dict.fromkeys(_MAKERS, 1)}


def _is_structured_dtype(value: Object) -> bool:
    return (
        isinstance(value, Static) and isinstance(value.object, np.dtype) and can_split(value.object)
    )


def _as_dtype(frame: Frame, value: Object) -> Object:
    """What spells a structured dtype, as that dtype. Anything else as it is."""

    def spelling(part: Object) -> Any:
        if not is_sequence(part):
            return python_value(frame, part)
        return (list if class_of(part) is list else tuple)(map(spelling, part.items))

    is_text = isinstance(value, Static) and isinstance(value.object, str) and "," in value.object
    if not (is_text or is_sequence(value)):
        return value
    try:
        return Static(np.dtype(spelling(value)))
    except (TypeError, ValueError) as error:
        raise frame.mistake(type(error), str(error), "check the dtype") from None


def _holds_records(value: Object) -> bool:
    if is_sequence(value):
        return any(map(_holds_records, value.items))
    return has_sort(value, StructuredSort)


def _override(
    frame: Frame, target: Any, args: Sequence[Object], keywords: Mapping[str, Object]
) -> Object | None:
    if isinstance(target, type) and issubclass(target, ast.AST):
        is_allowed = target in (ast.Subscript, ast.Is, ast.IsNot)
        if not is_allowed and any(has_sort(each, StructuredSort) for each in args):
            raise frame.refusal("this operator is not supported for structured arrays", _BY_FIELD)
        return None
    if target is getattr or target is setattr:
        is_ours = has_sort(args[0], StructuredSort) and isinstance(args[1], Static)
        return _EMITTERS[target](frame, *args) if is_ours else None
    if not is_numerical(target):
        return None
    at = _TAKE_A_DTYPE_AT.get(target)
    args = [_as_dtype(frame, each) if k == at else each for k, each in enumerate(args)]
    named = {k: _as_dtype(frame, each) if k == "dtype" else each for k, each in keywords.items()}
    if not any(_holds_records(x) or _is_structured_dtype(x) for x in (*args, *named.values())):
        return None
    if target not in _EMITTERS:
        message = f"{what(Static(target))} of structured arrays is not supported in compiled code"
        raise frame.refusal(message, _BY_FIELD)
    try:
        signature_of(_EMITTERS[target]).bind(frame, *args, **named)
    except TypeError as error:
        raise frame.refusal(f"{what(Static(target))}: {error}", "check the arguments") from None
    return _EMITTERS[target](frame, *args, **named)


OVERRIDES.insert(0, _override)  # before that of complex values, which a record may be made of
