"""The sorts of NumPy's values that compiled code holds as several arrays, or as one of words."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from retrograd.library.complexes.storage import from_parts
from retrograd.library.random.states import engine_of, read_state
from retrograd.trees.fields import RECORD_OF, fields_of, from_fields, is_structured
from retrograd.trees.sorts.base import DataSort, Sort, Split
from retrograd.trees.subclasses import acts_as


@dataclass(frozen=True)
class ComplexSort(DataSort):
    """A complex number or array. Its items are the real part and the imaginary part."""

    python_class = complex

    @classmethod
    def split(cls, value: Any) -> Split | None:
        if isinstance(value, np.ndarray):
            if value.dtype.kind != "c" or not acts_as(value, np.ndarray):
                return None
            value = np.asarray(value)
        elif type(value) not in (complex, np.complex64, np.complex128):
            return None
        return COMPLEX, (value.real, value.imag)

    def build(self, items: list[Any]) -> Any:
        return from_parts(*items)

    def describe(self, count: int) -> str:
        return "complex value"


@dataclass(frozen=True)
class StructuredSort(DataSort):
    """A structured array, or a record. Its items are an array for each field."""

    dtype: np.dtype[Any]
    cls: type

    @classmethod
    def split(cls, value: Any) -> Split | None:
        if not is_structured(value):
            return None
        return StructuredSort(value.dtype, type(value)), fields_of(value)

    def build(self, items: list[Any]) -> Any:
        return from_fields(self.dtype, self.cls, items)

    @property
    def python_class(self) -> type:
        return self.cls

    @property
    def labels(self) -> tuple[str, ...]:
        return self.dtype.names or ()

    def describe(self, count: int) -> str:
        return "structured array" if self.cls in RECORD_OF else "record"


@dataclass(frozen=True)
class RandomSort(Sort):
    """A random generator. Its one item is its state, as an array of words."""

    cls: type

    is_mutable = True

    @classmethod
    def split(cls, value: Any) -> Split | None:
        engine = engine_of(value)
        return None if engine is None else (RandomSort(type(value)), (read_state(engine),))

    @property
    def python_class(self) -> type:
        return self.cls


COMPLEX = ComplexSort()
