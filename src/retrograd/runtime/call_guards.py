"""Built-in functions that test a call's values natively, and go one way or another."""

import ctypes
from array import array
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from retrograd.ir.types import Layout
from retrograd.runtime import loader
from retrograd.runtime.context import WORD
from retrograd.runtime.core import METH_FASTCALL, METH_KEYWORDS, MethodDefinition, runtime

Range: TypeAlias = tuple[int, int]  # both ends included
Getter: TypeAlias = Callable[[], Any]

LARGEST = 2**63 - 1
_IDENTITY, _TYPE, _INTEGER, _ARRAY = range(4)
_C_CONTIGUOUS, _ALIGNED, _WRITEABLE = 0x1, 0x100, 0x400
_MOST_STAGES = 3


class Test(NamedTuple):
    """`%Test`, but for its getter."""

    form: int
    wanted: object
    detail: Sequence[int] = ()


def is_object(thing: object) -> Test:
    """The only test whose value is not passed on."""
    return Test(_IDENTITY, thing)


def has_type(cls: type) -> Test:
    return Test(_TYPE, cls)


def is_integer(cls: type, within: Range) -> Test:
    return Test(_INTEGER, cls, within)


def is_array(dtype: np.dtype[Any], layout: Layout, extents: Sequence[Range], written: bool) -> Test:
    """An aligned ndarray, whose first and last bytes enclose no part of another one tested.

    If it has gaps, its strides are whole elements and not zero, and nest if it is `written`.
    """
    element = ctypes.c_int64.from_address(id(dtype) + object.__basicsize__ + WORD).value
    mask = _C_CONTIGUOUS | _ALIGNED | _WRITEABLE * written
    flags = mask if layout is Layout.CONTIGUOUS else mask & ~_C_CONTIGUOUS
    ends = (end for within in extents for end in within)
    detail = element, len(extents), mask, flags, dtype.itemsize, layout, *ends
    return Test(_ARRAY, np.ndarray, detail)


def shortcut(
    arguments: Sequence[Test],
    outside: Sequence[tuple[Getter, Test]],
    stages: Sequence[Callable[..., Any]],
    otherwise: Callable[..., Any],
) -> Callable[..., Any]:
    """A function that gives its values to the first stage, and each one's result to the next.

    It calls `otherwise` instead, unless all arguments are positional and all tests pass.
    """
    assert 1 <= len(stages) <= _MOST_STAGES
    tests = [*((None, test) for test in arguments), *outside]
    table = array("q", [len(arguments), len(tests), id(otherwise), *map(id, stages)])
    table.extend([0] * (_MOST_STAGES - len(stages)))
    kept: list[object] = [table, tests, *stages, otherwise]
    for getter, test in tests:
        function, args = _unwrapped(getter)
        detail, operands = array("q", test.detail), array("q", map(id, args))
        kept += detail, operands
        table.extend([test.form, id(function) if function else 0, id(test.wanted)])
        table.extend([_address(detail), _address(operands), len(args)])
    return _definition().bound_to((_address(table), *kept))


def _unwrapped(getter: Getter | None) -> tuple[Getter | None, tuple[Any, ...]]:
    """Most getters are partials, and it is quicker to call what they would."""
    if isinstance(getter, partial) and not getter.keywords:
        return getter.func, getter.args
    return getter, ()


def _address(words: "array[int]") -> int:
    return words.buffer_info()[0]


@cache
def _definition() -> MethodDefinition:
    address = runtime().library.address("rg_shortcut")
    definition = MethodDefinition(b"shortcut", address, METH_FASTCALL | METH_KEYWORDS, None)
    loader.keep_forever(definition)
    return definition
