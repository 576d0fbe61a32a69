"""Strings: those that are known when compiling, and messages that Python is to put together."""

import operator
import re
from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from functools import partial
from string import Formatter
from typing import Any

import numpy as np

from retrograd.frontend.core.frame import Frame, escape
from retrograd.frontend.core.values import (
    Compound,
    Number,
    Object,
    class_of,
    deferred,
    dict_of,
    has_sort,
    ir_values,
    kind_of,
    literal,
    tuple_of,
    what,
)
from retrograd.frontend.objects.exports import snapshot
from retrograd.ir.nodes import Const, Value
from retrograd.library.registry import emits
from retrograd.trees.flatten import to_python
from retrograd.trees.kinds import Static
from retrograd.trees.sorts import (
    MISSING,
    TUPLE,
    DeferredSort,
    DictSort,
    ListSort,
    SliceSort,
    TupleSort,
    ViewSort,
    python_children,
    sort_of,
)
from retrograd.trees.walk import fold, nodes

_IMMUTABLE = (str, bytes, int, type, Enum, np.dtype, type(None))
_PERCENT = re.compile(r"%(?P<spec>[+0]?\d*(?:\.\d+)?[eEfgG]|[ds%])|[^%]+|%")
_NOT_TEXT = re.compile(r"is|.*(split|with|find|index|count|partition)")


def known(value: Object) -> Any:
    """The Python value that it is sure to be for good, or else MISSING."""
    for part in nodes(value):
        is_fixed = (
            (isinstance(part, Number) and isinstance(part.value, Const))
            or (isinstance(part, Static) and isinstance(part.object, _IMMUTABLE))
            or has_sort(part, TupleSort | ListSort | DictSort | ViewSort)
        )
        if not is_fixed:
            return MISSING
    return to_python(kind_of(value), (each.value for each in ir_values(value)))  # type: ignore[attr-defined]


def is_text(value: Object) -> bool:
    return class_of(value) is str


def on_text(
    function: Callable[..., Any], frame: Frame, /, *args: Object, **keywords: Object
) -> Object:
    """A call that gives a string, made now if its arguments are known."""
    return _if_known(frame, function, args, keywords) or snapshot(
        frame, deferred(str, function, args, keywords)
    )


def on_known_text(
    function: Callable[..., Any], frame: Frame, /, *args: Object, **keywords: Object
) -> Object:
    if (result := _if_known(frame, function, args, keywords)) is None:
        raise frame.refusal(
            f"{what(Static(function))} needs strings and numbers that are known when compiling",
            "a string that is made at run time can be printed, logged or raised",
        )
    return result


def _if_known(
    frame: Frame,
    function: Callable[..., Any],
    args: Sequence[Object],
    keywords: Mapping[str, Object],
) -> Object | None:
    if (given := known(tuple_of([tuple_of(args), dict_of(keywords)]))) is MISSING:
        return None
    try:
        result = function(*given[0], **given[1])
    except (TypeError, ValueError, LookupError) as error:
        frame.fail(type(error), str(error))
    return fold(
        result, literal, lambda whole, items: Compound(sort_of(whole), (*items,)), python_children
    )


def text_item(frame: Frame, text: Object, key: Object) -> Object:
    if has_sort(key, SliceSort):
        return on_known_text(
            lambda whole, bounds: whole[slice(*bounds)], frame, text, tuple_of(key.items)
        )
    return on_known_text(operator.getitem, frame, text, key)


def _register() -> None:
    for function in (str, repr, format, ascii):
        emits(function)(partial(on_text, function))
    for builtin in (ord, chr):
        emits(builtin)(partial(on_known_text, builtin))
    for name, method in vars(str).items():
        if not name.startswith("_") and name not in ("maketrans", "translate", "encode"):
            emits(method)(partial(on_known_text if _NOT_TEXT.match(name) else on_text, method))


_register()


def as_template(text: Object, shown: list[Value]) -> str | None:
    """A format string over scalars, which are added to `shown`, that gives the same text.

    With one, a check can raise by itself, from any thread or device.
    """
    if isinstance(text, Static):
        return escape(text.object) if isinstance(text.object, str) else None
    if not (isinstance(text, Compound) and isinstance(text.sort, DeferredSort)):
        return None
    function, (args, keywords) = text.sort.function, text.items
    assert isinstance(args, Compound) and isinstance(keywords, Compound)
    if keywords.items or not args.items:
        return None
    first, *rest = args.items
    pieces: list[str | None]
    if function is operator.add:
        pieces = [as_template(each, shown) for each in args.items]
    elif function is str and not rest:
        pieces = [_placeholder(first, shown)]
    elif function is str.format and isinstance(first, Static):
        pieces = _formatted(first.object, rest, shown)
    elif function is operator.mod and isinstance(first, Static):
        values = rest[0].items if has_sort(rest[0], TupleSort) else rest
        pieces = _interpolated(first.object, values, shown)
    else:
        return None
    return None if None in pieces else "".join(filter(None, pieces))


def _formatted(template: str, values: Sequence[Object], shown: list[Value]) -> list[str | None]:
    pieces: list[str | None] = []
    for position, (text, name, spec, conversion) in enumerate(Formatter().parse(template)):
        pieces.append(escape(text))
        if name is not None:
            index = int(name) if name.isdigit() else position
            is_plain = (
                (name.isdigit() or not name) and index < len(values) and "{" not in (spec or "")
            )
            quoted = conversion == "r"
            pieces.append(
                _placeholder(values[index], shown, spec or "", quoted) if is_plain else None
            )
    return pieces


def _interpolated(template: str, values: Sequence[Object], shown: list[Value]) -> list[str | None]:
    pieces: list[str | None] = []
    remaining = list(values)
    for found in _PERCENT.finditer(template):
        if (spec := found["spec"]) is None:
            pieces.append(None if found[0] == "%" else escape(found[0]))
        elif spec == "%":
            pieces.append("%")
        else:
            pieces.append(
                _placeholder(remaining.pop(0), shown, spec.rstrip("s")) if remaining else None
            )
    return [None] if remaining else pieces


def _placeholder(
    value: Object, shown: list[Value], style: str = "", quoted: bool = False
) -> str | None:
    try:
        if isinstance(value, Number):
            format(value.type.dtype.type().item(), style)
            shown.append(value.value)
            return f"{{{len(shown) - 1}{':' * bool(style)}{style}}}"
        if isinstance(value, Static) and isinstance(value.object, _IMMUTABLE):
            return escape(format(repr(value.object) if quoted else value.object, style))
    except (TypeError, ValueError):
        return None
    if style or not isinstance(value, Compound):
        return None
    if value.sort != TUPLE:
        return None if quoted else as_template(value, shown)
    items = [_placeholder(item, shown, quoted=True) for item in value.items]
    return None if None in items else f"({', '.join(filter(None, items))}{',' * (len(items) == 1)})"
