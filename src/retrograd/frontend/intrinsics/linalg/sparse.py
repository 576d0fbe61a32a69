"""Hands each operation on a sparse matrix to `library/scipy/sparse/`."""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from retrograd.frontend.arrays.loop_nests import computed
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.operations import get_item, set_item
from retrograd.frontend.core.values import (
    Compound,
    Number,
    Object,
    has_sort,
    literal,
    tuple_of,
    what,
)
from retrograd.frontend.python.calls import as_data, call
from retrograd.ir.nodes import Const
from retrograd.library.registry import OVERRIDES, emits
from retrograd.library.scipy.sparse import tools
from retrograd.trees.kinds import NONE, Static
from retrograd.trees.sorts import METHOD, Sort
from retrograd.trees.sparse import SparseSort


@dataclass(frozen=True)
class BuilderSort(Sort):
    """A LIL or DOK matrix that compiled code has made. Its items are in `builders.py`."""

    cls: Any

    @property
    def python_class(self) -> Any:
        return self.cls


@dataclass(frozen=True)
class DenseSort(Sort):
    """An `np.matrix`, whose item is its array. Compiled code can only take that out again."""

    @property
    def python_class(self) -> Any:
        return np.matrix


@emits(tools.dense_matrix)
def _dense_matrix(frame: Frame, array: Object) -> Object:
    return Compound(DenseSort(), (computed(frame, array),))


def _unwrap(
    frame: Frame, target: Any, args: Sequence[Object], keywords: Mapping[str, Object]
) -> Object | None:
    if not (args and has_sort(args[0], DenseSort)):
        return None
    array, *rest = args[0].items[0], *args[1:]
    if target is getattr and rest[0] in (Static("A"), Static("A1")):
        return array if rest[0] == Static("A") else call(frame, Static(np.ravel), [array])
    if any(target is each for each in (np.asarray, np.array, np.ravel)):
        return call(frame, Static(target), [array, *rest], keywords)
    if target is computed:
        return None
    raise frame.refusal("compiled code cannot compute with an np.matrix", "use np.asarray first")


@emits(tools.matrix)
def _matrix(frame: Frame, cls: Static, *items: Object) -> Object:
    is_builder = cls.object.__name__[:3] in tools.BUILDERS
    return Compound((BuilderSort if is_builder else SparseSort)(cls.object), items)


@emits(tools.parts)
def _parts(frame: Frame, a: Compound) -> Object:
    return tuple_of(a.items)


def _is_sparse(value: Object) -> bool:
    return has_sort(value, SparseSort | BuilderSort)


def _members() -> Any:
    return import_module(f"{tools.__package__}.members")  # which imports SciPy's package


def _member(frame: Frame, name: str, *args: Object) -> Object:
    return call(frame, Static(_members().METHODS[name]), [computed(frame, each) for each in args])


_OPERATORS = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.Pow: "pow",
    ast.MatMult: "matmul",
    np.matmul: "matmul",
    ast.USub: "neg",
    abs: "abs",
}


def _override(
    frame: Frame, target: Any, args: Sequence[Object], keywords: Mapping[str, Object]
) -> Object | None:
    if not any(map(_is_sparse, args)):
        return None
    a, members = args[0], _members()
    if target is getattr and _is_sparse(a) and isinstance(name := args[1], Static):
        return _attribute(frame, a, name.object)
    if target is setattr and _is_sparse(a):  # which ends `A.data *= 2`
        assert isinstance(a, Compound)
        return a if (args[1], args[2]) == (Static("data"), a.items[0]) else None
    if target is ast.AugAssign and _is_sparse(a) and isinstance(op := args[1], Static):
        method = f"__i{_OPERATORS.get(op.object)}__"
        is_own = method in members.METHODS and _member(frame, method, a, args[2]) != NONE
        return a if is_own else None
    if target is np.shape:
        return _attribute(frame, a, "shape")
    if (operator := _OPERATORS.get(target)) is None or keywords:
        return None
    method = f"__{operator}__" if _is_sparse(a) else f"__r{operator}__"
    operands = args if _is_sparse(a) else args[::-1]
    return _member(frame, method, *operands) if method in members.METHODS else None


OVERRIDES[:0] = _unwrap, _override  # before that of complex values, which a factor may be


def _attribute(frame: Frame, a: Object, name: str) -> Object:
    assert isinstance(a, Compound)
    members = _members()
    if name in a.sort.labels:
        return a.items[a.sort.labels.index(name)]
    if name in members.PROPERTIES:
        return call(frame, Static(members.PROPERTIES[name]), [a])
    if name in members.METHODS:
        return Compound(METHOD, (Static(members.METHODS[name]), a))
    message = f"the attribute `{name}` of {what(a)} is not supported in compiled code"
    raise frame.refusal(message, "use it outside, or work on `data`")


@get_item.register(SparseSort, BuilderSort)
def _get(frame: Frame, a: Compound, key: Object) -> Object:
    return _member(frame, "__getitem__", a, as_data(frame, key))


@set_item.register(SparseSort, BuilderSort)
def _set(frame: Frame, a: Compound, key: Object, value: Object) -> None:
    """Only a constant zero is no entry. One that is computed may have a derivative."""
    if isinstance(value, Compound) and isinstance(value.sort, DenseSort):
        (value,) = value.items
    is_zero = isinstance(value, Number) and isinstance(value.value, Const) and not value.value.value
    _member(frame, "__setitem__", a, as_data(frame, key), value, literal(is_zero))
