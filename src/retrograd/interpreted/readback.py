"""Notices a differentiated value that is shown, as text or in a plot, and comes back a constant.

Text keeps no history. So the run notes the numbers that it has written in full, and a parser that
gives one of them back is refused. Text that goes straight to the screen is forgotten.
"""

import os
import re
from collections.abc import Iterator
from numbers import Number
from typing import Any

import numpy as np

from retrograd.interpreted.adoption import is_subclassed, lift
from retrograd.interpreted.graph import Node, is_active, made
from retrograd.interpreted.reach import reachable, reaches, stripped
from retrograd.interpreted.runs import refusal, running, user_position
from retrograd.interpreted.subclasses import dressed
from retrograd.language.errors import CompileError

_NUMBER = re.compile(r"(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?", re.IGNORECASE)
_CONVERSION = re.compile(r"%([-+# 0-9.]*[a-zA-Z%])")
_PARSER = re.compile(r"(safe_)?load|read|parse|(gen)?from(str|txt|file)|literal_eval|getfloat|symp")
_CASTS = frozenset({"array", "asarray", "astype", "float64", "matrix"})
_ROUNDING = re.compile(r".*\.[0-4][a-zA-Z%]?")  # a format that no one would take for the number


def noted(text: str, spec: str = "") -> str:
    """The text of differentiated values."""
    if (run := running()) and not _ROUNDING.fullmatch(spec):
        run.shown += map(float, _NUMBER.findall(text))
    return text


def formatted(template: str, values: Any) -> str:
    """`template % values`."""
    items = (
        values.values() if type(values) is dict else values if type(values) is tuple else [values]
    )
    specs = [each for each in _CONVERSION.findall(template) if each != "%"]
    text: str = template % stripped(values)
    if len(specs) != len(items) or type(values) is dict:
        return noted(text) if reaches(values) else text
    for spec, item in zip(specs, items, strict=True):
        if spec[-1] not in "di" and reaches(item):
            noted(f"%{spec}" % (stripped(item),), spec)
    return text


def note_values(value: Any) -> None:
    """Note the differentiated numbers in a value that a library is about to write in full."""
    if run := running():
        for each in filter(is_active, map(lift, reachable([value]))):
            run.shown += np.abs(each.value_).ravel().tolist()


def saving(function: Any, values: Any, /, *args: Any, **keywords: Any) -> Any:
    """A call that writes these values to the file that it is given first, or else as text."""
    found = function(*stripped(args), **stripped(keywords))
    if (run := running()) and args and found is None:
        run.saved.add(_stem(args[0]))
    elif found is None:
        note_values(values)
    return noted(found) if isinstance(found, str) else found


def _stem(file: Any) -> str:
    name = file if isinstance(file, str | os.PathLike) else str(getattr(file, "name", id(file)))
    return os.path.splitext(os.path.abspath(name))[0]


def _floats(values: Any) -> Iterator[Any]:
    for each in reachable(values):
        items = each.values() if type(each) is dict else each if type(each) in (list, tuple) else ()
        yield np.abs([x for x in items if isinstance(x, float)])
        if type(each) is np.ndarray and each.dtype.kind == "f":
            yield np.abs(each).ravel()


def parsed(found: Any) -> Any:
    """A result read from text, which is refused if it holds a number that the run has written."""
    run = running()
    if run and run.shown and any(np.isin(each, run.shown).any() for each in _floats([[found]])):
        hint = "use the value itself; if this is another number, show stop_gradient(...)"
        raise refusal("a differentiated value is read back from its text", hint)
    return found


def parsed_code(text: str) -> str:
    parsed([float(each) for each in _NUMBER.findall(text) if not each.isdigit()])
    return text


def checked(function: Any, args: tuple[Any, ...], found: Any) -> Any:
    """The result of a library's call that no differentiated value has reached."""
    run, name = running(), getattr(function, "__name__", "")
    if run is None or not (run.shown or run.has_drawn or run.saved):
        return found
    if _PARSER.match(name) and args and _stem(args[0]) in run.saved:
        raise refusal("differentiated values are read back from a file", "use them as they are")
    if run.has_drawn and str(getattr(function, "__module__", "")).startswith("matplotlib"):
        return drawn(found)
    if _is_own_number(found) and args and isinstance(args[-1], str):  # as in `Decimal(text)`
        parsed_code(args[-1])
    is_old = args and isinstance(args[0], str | os.PathLike) and _is_older(args[0], run.start)
    is_parser = _PARSER.match(name) or (name in _CASTS and args and _is_text(args[0]))
    return parsed(found) if is_parser and not is_old else found


def _is_own_number(value: Any) -> bool:
    """Whether it is a number of a class that parses text for itself."""
    return isinstance(value, Number) and not isinstance(value, int | float | np.generic)


def _is_text(value: Any) -> bool:
    if type(value) in (list, tuple):
        return any(map(_is_text, value))
    return isinstance(value, str) or (type(value) is np.ndarray and value.dtype.kind in "SU")


def _is_older(file: Any, moment: float) -> bool:
    return os.path.isfile(file) and os.path.getmtime(file) < moment - 2  # FAT's resolution


def drawn(found: Any) -> Any:
    """A plot's result, after differentiated values are drawn. Nothing may depend on its numbers."""
    if type(found) in (list, tuple):
        return type(found)(map(drawn, found))
    if not isinstance(found, float | np.ndarray) or np.result_type(found).kind != "f":
        return found
    hint = "compute it with NumPy, and plot that"
    error = CompileError("a number from a plot has no derivative", user_position(), hint=hint)

    def pull(adjoint: Any) -> Any:
        raise error

    own = np.array(found)
    numbers = made(Node(own, (), pull), own if isinstance(found, np.ndarray) else found)
    return dressed(numbers, found) if is_subclassed(found) else numbers
