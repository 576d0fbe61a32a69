"""SciPy's sparse matrices. A derivative by one has its pattern, though not its integers' leaves."""

from __future__ import annotations

import dataclasses
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from retrograd.trees.kinds import CompoundKind, Kind, is_supported, leaf_types
from retrograd.trees.sorts import PYTHON_SORTS, DataSort, Split
from retrograd.trees.walk import fold, nodes

# The attributes that say where the entries are.
INDICES = {
    "csr": ("indices", "indptr"),
    "csc": ("indices", "indptr"),
    "coo": ("row", "col"),
    "dia": ("offsets", "offsets"),
}
_SHOWN = 50  # entries, as SciPy's default has it


@dataclass(frozen=True)
class SparseSort(DataSort):
    """Its items are the entries, two arrays of `INDICES`, and the shape.

    `origin` gives the last three for the very matrix that a kind was made from, if it still can.
    """

    cls: Any
    origin: Callable[[], Any] = dataclasses.field(default=tuple, compare=False, repr=False)

    is_mutable = True

    @classmethod
    def split(cls, value: Any) -> Split | None:
        own = type(value)
        if not (own.__module__.startswith("scipy.sparse.") and own.__name__[:3] in INDICES):
            return None
        if len(value.shape) != 2 or not (is_supported(value.dtype) or value.dtype.char in "FD"):
            return None
        source = weakref.ref(value)
        return SparseSort(own, lambda: _pattern(source())), (value.data, *_pattern(value))

    @property
    def format(self) -> str:
        return str(self.cls.__name__[:3])

    @property
    def python_class(self) -> Any:
        return self.cls

    @property
    def labels(self) -> tuple[str, ...]:
        return "data", *INDICES[self.format], "shape"

    def build(self, items: list[Any]) -> Any:
        data, first, second, shape = items
        if first is None:  # a derivative
            if not (pattern := self.origin()):
                raise TypeError(
                    "a sparse result has no derivative; return its `data`, or a product"
                )
            first, second, shape = pattern[0].copy(), pattern[1].copy(), pattern[2]
        made = object.__new__(self.cls)
        vars(made).update(data=data, _shape=tuple(map(int, shape)), maxprint=_SHOWN)
        if self.format == "coo":
            vars(made).update(coords=(first, second), has_canonical_format=False)
        else:
            vars(made).update(zip(INDICES[self.format], (first, second), strict=True))
        return made

    def fits(self, given: Any) -> bool:
        """Whether a tangent has the format and the pattern of its value."""
        found = SparseSort.split(given)
        if found is None or type(given).__name__[:3] != self.format or not (own := self.origin()):
            return False
        return all(map(np.array_equal, found[1][1:], own))


def _pattern(matrix: Any) -> tuple[Any, ...]:
    if matrix is None:
        return ()
    first, second = (getattr(matrix, name) for name in INDICES[matrix.format])
    return first, second, matrix.shape


def with_origins(kind: Kind, leaves: Iterator[Any] | None) -> Kind:
    """The kind, whose matrices have the patterns among these leaves; or with none, no patterns."""

    def leaf(kind: Kind) -> tuple[Kind, Any]:
        return kind, next(leaves) if leaves and leaf_types(kind) else None

    def node(kind: Any, found: list[tuple[Kind, Any]]) -> tuple[Kind, Any]:
        made, items = kind.rebuild([each for each, _ in found]), [each for _, each in found]
        if isinstance(kind.sort, SparseSort):
            made = CompoundKind(
                replace(kind.sort, origin=(items[1:] if leaves else []).copy), made.items
            )
        return made, items

    has_matrices = any(isinstance(getattr(each, "sort", None), SparseSort) for each in nodes(kind))
    return fold(kind, leaf, node)[0] if has_matrices else kind


PYTHON_SORTS.append(SparseSort)
