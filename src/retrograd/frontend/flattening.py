"""Takes Python values apart into their kinds and the scalars and arrays inside them."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from functools import partial
from types import MethodType
from typing import Any

import numpy as np

from retrograd.frontend.kinds import (
    PYTHON_TYPES,
    ArrayKind,
    CompoundKind,
    InstanceKind,
    Keys,
    Kind,
    NumberKind,
    Static,
    Twin,
)
from retrograd.frontend.values import is_supported
from retrograd.ir.types import LARGEST_STATIC_EXTENT, Array, Layout, Scalar
from retrograd.language.transforms import Wrapped

_NUMBER_KINDS: dict[type, NumberKind] = {
    **{cls: NumberKind(scalar, True) for scalar, cls in PYTHON_TYPES.items()},
    **{
        np.dtype(code).type: NumberKind(Scalar.of(np.dtype(code)), False)
        for code in "?bhilqBHILQfd"
    },
}
_ARRAY_KINDS: dict[tuple[Any, ...], ArrayKind] = {}
_OVERLAP_EFFORT = 1000  # candidate solutions that NumPy may try before we assume the worst


class Flat:
    """Values as compiled code takes them."""

    __slots__ = ("_open", "copies", "instances", "kinds", "leaves", "spans")

    def __init__(self, values: Iterable[Any]) -> None:
        self.leaves: list[Any] = []  # one scalar or array for each IR parameter
        self.instances: list[Any] = []  # the dataclass instances met, inner ones first
        self.copies: dict[int, tuple[Any, Any]] = {}  # by id: an original, and its stand-in
        self._open: list[int] = []  # the containers being taken apart
        self.spans: list[range] = []  # the leaves of each value
        kinds = []
        for value in values:
            start = len(self.leaves)
            kinds.append(self._add(value))
            self.spans.append(range(start, len(self.leaves)))
        self.kinds: tuple[Kind, ...] = tuple(kinds)

    @property
    def overlaps(self) -> tuple[tuple[int, ...], ...]:
        """Groups of leaves whose arrays may share memory."""
        arrays = [(k, leaf) for k, leaf in enumerate(self.leaves) if type(leaf) is np.ndarray]
        owners = {id(array) for _, array in arrays if array.base is None}
        if len(owners) == len(arrays):
            return ()
        groups: list[list[int]] = []
        for position, array in arrays:
            met = [g for g in groups if any(share_memory(array, self.leaves[k]) for k in g)]
            groups = [group for group in groups if group not in met]
            groups.append([*(k for group in met for k in group), position])
        return tuple(sorted(tuple(sorted(group)) for group in groups if len(group) > 1))

    def _add(self, value: Any) -> Kind:
        cls = type(value)
        if cls is np.ndarray:
            return self._add_array(value)
        if (kind := _NUMBER_KINDS.get(cls)) is not None:
            if cls is int and not -(2**63) <= value < 2**63:
                raise OverflowError(f"{value} does not fit in 64 bits; pass it as a float")
            self.leaves.append(value)
            return kind
        if isinstance(value, np.ndarray):
            if isinstance(value, np.matrix) or hasattr(value, "mask"):
                raise TypeError(f"a {cls.__name__} is not supported; pass a plain ndarray")
            return self._add_array(np.asarray(value))
        if isinstance(value, complex | np.number):
            raise TypeError(f"a {cls.__name__} is not supported; pass a float or an integer")
        if isinstance(value, int | float):
            return self._add(int(value) if isinstance(value, int) else float(value))
        if id(value) in self._open:
            raise TypeError(f"a {cls.__name__} that contains itself is not supported")
        self._open.append(id(value))
        container = self._add_container(value)
        self._open.pop()
        return container

    def _add_container(self, value: Any) -> Kind:
        if isinstance(value, list) and (numbers := self._list_as_array(value)) is not None:
            return ArrayKind(self._add_array(numbers).type, True)
        if (split := split_compound(value)) is not None:
            return CompoundKind(split[0], tuple(map(self._add, split[1])))
        if not is_instance(value):
            return Static(value)
        names = [field.name for field in dataclasses.fields(value) if hasattr(value, field.name)]
        names += sorted(name for name in getattr(value, "__dict__", ()) if name not in names)
        items = tuple(self._add(getattr(value, name)) for name in names)
        kind = InstanceKind(type(value), tuple(names), items)
        earlier = [k for k, instance in enumerate(self.instances) if instance is value]
        self.instances.append(value)
        return Twin(kind, len(self.instances) - 1 - earlier[0]) if earlier else kind

    def _add_array(self, array: np.ndarray[Any, Any]) -> ArrayKind:
        flags = array.flags
        layout = Layout.CONTIGUOUS if flags.c_contiguous else _loose_layout(array)
        if layout is None or not flags.aligned or not array.dtype.isnative:
            return self._add_array(self._native_copy(array))
        shape = array.shape
        small = shape[1:] and tuple([n if n <= LARGEST_STATIC_EXTENT else None for n in shape[1:]])
        key = (array.dtype, len(shape), small, layout)
        if (kind := _ARRAY_KINDS.get(key)) is None:
            _require_supported(array.dtype)
            extents = (None, *small) if shape else ()
            kind = ArrayKind(Array(Scalar.of(array.dtype), extents, layout), False)
            _ARRAY_KINDS[key] = kind
        self.leaves.append(array)
        return kind

    def _native_copy(self, array: np.ndarray[Any, Any]) -> Any:
        _require_supported(array.dtype)
        if id(array) not in self.copies:
            copy = array.astype(array.dtype.newbyteorder("="), order="C")
            copy.flags.writeable = array.flags.writeable
            self.copies[id(array)] = array, copy
        return self.copies[id(array)][1]

    def _list_as_array(self, items: list[Any]) -> Any:
        """An array in place of a list of Python numbers, or a rectangular nest of them."""
        if id(items) not in self.copies:
            level: list[Any] = items
            while level and all(type(row) is list for row in level):
                if len(set(map(len, level))) > 1 or len(set(map(id, level))) < len(level):
                    return None
                level = [item for row in level for item in row]
            if not set(map(type, level)) <= {bool, int, float, np.float64}:
                return None
            if (array := np.array(items)).dtype.kind not in "bif":
                raise OverflowError("an integer in a list does not fit in 64 bits")
            self.copies[id(items)] = items, array
        return self.copies[id(items)][1]


def flatten(values: tuple[Any, ...]) -> Flat:
    """The kinds and leaves of these values. TypeError for what compiled code cannot hold."""
    return Flat(values)


def is_instance(value: Any) -> bool:
    return dataclasses.is_dataclass(value) and not isinstance(value, type | Wrapped)


def split_compound(value: Any) -> tuple[Any, Iterable[Any]] | None:
    """The tag and items of a value that compiled code holds as a compound."""
    cls = type(value)
    if cls in (tuple, list) or (isinstance(value, tuple) and hasattr(cls, "_fields")):
        return cls, value
    if cls is dict and all(isinstance(key, str) for key in value):
        return Keys(tuple(value)), value.values()
    if cls in (range, slice):
        return cls, (value.start, value.stop, value.step)
    if cls is MethodType:
        return cls, (value.__func__, value.__self__)
    if cls is partial:
        return cls, (value.func, value.args, value.keywords)
    return None


def share_memory(a: np.ndarray[Any, Any], b: np.ndarray[Any, Any]) -> bool:
    """False only if no byte belongs to both."""
    try:
        return np.shares_memory(a, b, max_work=_OVERLAP_EFFORT)  # type: ignore[arg-type]
    except (np.exceptions.TooHardError, OverflowError):
        return True


def _loose_layout(array: np.ndarray[Any, Any]) -> Layout | None:
    """The layout of an array with gaps, or None if its strides split elements."""
    size = array.itemsize
    if any(stride % size for stride in array.strides):
        return None
    return Layout.ROWS if array.strides[-1] == size else Layout.STRIDED


def _require_supported(dtype: np.dtype[Any]) -> None:
    if not is_supported(dtype):
        raise TypeError(
            f"an array of dtype {dtype} is not supported;"
            " use float64, float32, an integer type or bool"
        )
