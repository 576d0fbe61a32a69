"""Takes Python values apart into their kinds and the scalars and arrays inside them, and back."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import is_dataclass, replace
from enum import Enum
from functools import cache, lru_cache
from itertools import cycle
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided

from retrograd.ir.types import LARGEST_STATIC_EXTENT, Array, Layout, Scalar
from retrograd.language.errors import CompileError
from retrograd.library.random.states import engine_of
from retrograd.runtime.cuda.dlpack import borrow, is_on_gpu
from retrograd.runtime.cuda.streams import Stream
from retrograd.trees.fields import is_structured
from retrograd.trees.kinds import (
    PYTHON_TYPES,
    ArrayKind,
    CompoundKind,
    InstanceKind,
    Kind,
    Listed,
    NumberKind,
    RepeatedInstance,
    Static,
    is_supported,
)
from retrograd.trees.limits import LimitExceeded, require_modest_value
from retrograd.trees.sorts import ContentsSort, InstanceSort, RandomSort, is_sequence_sort, split
from retrograd.trees.subclasses import acts_as, is_typed, require_plain_array
from retrograd.trees.walk import fold

_NUMBER_KINDS: dict[type, NumberKind] = {
    **{cls: NumberKind(scalar, True) for scalar, cls in PYTHON_TYPES.items()},
    **{
        np.dtype(code).type: NumberKind(Scalar.of(np.dtype(code)), False)
        for code in "?bhilqBHILQfd"
    },
}
_ARRAY_KINDS: dict[tuple[Any, ...], ArrayKind] = {}
_OVERLAP_EFFORT = 1000  # candidate solutions that NumPy may try before we assume the worst
_FEW_ITEMS = _SMALL_EXTENT = 8
_MOST_AXES = 64  # of an ndarray
_label = lru_cache(maxsize=4096, typed=True)(Static)  # so that signatures compare by identity


class Flat:
    """Values as compiled code takes them."""

    __slots__ = (
        "_items",
        "_numbers",
        "_open",
        "borrowed",
        "containers",
        "copies",
        "generators",
        "instances",
        "kinds",
        "leaves",
        "spans",
        "stream",
    )

    def __init__(self, values: Iterable[Any]) -> None:
        self.leaves: list[Any] = []  # one scalar or array for each IR parameter
        self.instances: list[Any] = []  # the instances met, inner ones first
        self.containers: list[Any] = []  # the lists and dicts met, likewise
        self.copies: dict[int, tuple[Any, Any]] = {}  # by id: an original, and its stand-in
        self.generators: dict[int, Any] = {}  # by the id of the engine that holds the state
        self.borrowed: dict[int, Any] = {}  # by leaf: the array on a GPU that it is a window on
        self.stream: Stream | None = None  # on which those may be used
        self._open: list[int] = []  # the containers being taken apart
        self._numbers: dict[int, int] = {}  # by id, where each instance was first met
        self._items = 0  # of the containers met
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
        arrays = [(k, leaf) for k, leaf in enumerate(self.leaves) if isinstance(leaf, np.ndarray)]
        owners = {id(array) for _, array in arrays if array.base is None}
        if len(owners) == len(arrays):
            return ()
        groups = {position: [position] for position, _ in arrays}
        near: list[tuple[int, int]] = []  # where the arrays end that reach this far, and their leaf
        for (start, end), position in sorted((byte_bounds(array), k) for k, array in arrays):
            near = [each for each in near if each[0] > start]
            for _, k in near:
                one, other = groups[k], groups[position]
                if one is not other and share_memory(self.leaves[k], self.leaves[position]):
                    one += other
                    groups.update(dict.fromkeys(other, one))
            near.append((end, position))
        return tuple(sorted({tuple(sorted(each)) for each in groups.values() if len(each) > 1}))

    def original_of(self, array: np.ndarray[Any, Any]) -> Any:
        """The list or the array that this one stands in for, or else itself."""
        return next((each for each, copy in self.copies.values() if copy is array), array)

    def _add(self, value: Any) -> Kind:
        cls = type(value)
        if cls is np.ndarray and value.dtype.kind not in "cV":
            return self._add_array(value)
        if (kind := _NUMBER_KINDS.get(cls)) is not None:
            if cls is int and not -(2**63) <= value < 2**63:
                raise OverflowError(f"{value} does not fit in 64 bits; pass it as a float")
            self.leaves.append(value)
            return kind
        if cls is str or value is None:
            return _label(value)
        if cls in (tuple, list, dict):
            return self._enter(value)
        if is_structured(value):
            return self._add_container(value)
        if isinstance(value, np.ndarray):
            require_plain_array(value)
            is_complex = value.dtype.kind == "c"
            return (self._add_container if is_complex else self._add_array)(np.asarray(value))
        if isinstance(value, complex | np.number) and split(value) is None:
            raise TypeError(f"a {cls.__name__} is not supported; pass a float or an integer")
        if isinstance(value, Enum):
            return Static(value)
        if acts_as(value, int) or acts_as(value, float):
            return self._add(int(value) if isinstance(value, int) else float(value))
        if is_on_gpu(value):
            return self._add_borrowed(value)
        if _is_plain_elsewhere(value):
            return self._add_array(np.asarray(value))
        return self._enter(value)

    def _enter(self, value: Any) -> Kind:
        if id(value) in self._open:
            raise TypeError(f"a {type(value).__name__} that contains itself is not supported")
        self._open.append(id(value))
        container = self._add_container(value)
        self._open.pop()
        return container

    def _add_container(self, value: Any) -> Kind:
        is_list = acts_as(value, list) or is_typed(value, "List")
        if is_list and len(value) and (classes := _numbers_in(value)) is not None:
            self.containers.append(value)
            return self._add_list(value, classes)
        if (found := split(value)) is None:
            return Static(value)
        if isinstance(found[0], RandomSort):  # one state, however many names reach the generator
            self.generators[id(engine := engine_of(value))] = value
            found = found[0], self.copies.setdefault(id(engine), (engine, found[1][0]))[1:]
        sort = found[0]
        has_settings = isinstance(sort, InstanceSort) and not is_dataclass(value)
        start = len(self.leaves)
        items = self._add_items(found[1], has_settings)
        if is_sequence_sort(sort) and len(items) > _FEW_ITEMS:
            items = _with_common_shapes(items, self.leaves[start:])
        if isinstance(sort, ContentsSort):
            self.containers.append(value)
        if not isinstance(sort, InstanceSort):
            return CompoundKind(sort, items)
        kind = InstanceKind(sort.cls, sort.names, items)
        back = len(self.instances) - self._numbers.setdefault(id(value), len(self.instances))
        self.instances.append(value)
        return RepeatedInstance(kind, back) if back else kind

    def _add_items(self, items: Sequence[Any], has_settings: bool) -> tuple[Kind, ...]:
        """An ordinary object's flags and small integers, such as an axis, are constants."""
        self._items += len(items)
        require_modest_value(self._items, len(self._open))
        if not has_settings:
            return tuple(map(self._add, items))
        return tuple([_label(item) if _is_setting(item) else self._add(item) for item in items])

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
            kind = ArrayKind(Array(Scalar.of(array.dtype), extents, layout), Listed.NO)
            _ARRAY_KINDS[key] = kind
        self.leaves.append(array)
        return kind

    def _add_borrowed(self, array: Any) -> ArrayKind:
        borrowed = borrow(array, self.stream)
        if not borrowed.flags.aligned:
            raise TypeError("an array on a GPU must be aligned; pass a copy")
        self.stream, self.borrowed[len(self.leaves)] = borrowed.stream, array
        return self._add_array(borrowed.window)

    def _native_copy(self, array: np.ndarray[Any, Any]) -> Any:
        _require_supported(array.dtype)
        if id(array) not in self.copies:
            copy = native_copy(array)
            if not array.flags.writeable:
                copy.flags.writeable = False
            self.copies[id(array)] = array, copy
        return self.copies[id(array)][1]

    def _add_list(self, items: list[Any], classes: set[type]) -> ArrayKind:
        if id(items) not in self.copies:
            array = np.array(items)
            if int in classes and array.dtype.kind != ("i" if classes <= {bool, int} else "f"):
                raise OverflowError("an integer in a list does not fit in 64 bits")
            self.copies[id(items)] = items, array
        weak = not classes or not classes.isdisjoint(PYTHON_TYPES.values())
        listed = Listed.PYTHON_NUMBERS if weak else Listed.NUMPY_SCALARS
        return ArrayKind(self._add_array(self.copies[id(items)][1]).type, listed)


def flatten(values: tuple[Any, ...]) -> Flat:
    """The kinds and leaves of these values. TypeError for what compiled code cannot hold."""
    try:
        return Flat(values)
    except LimitExceeded as exceeded:
        message, hint = exceeded.args
        raise CompileError(f"the arguments are too large: {message}", hint=hint) from None


def _with_common_shapes(items: tuple[Kind, ...], leaves: list[Any]) -> tuple[Kind, ...]:
    """Many like items are as the rows of one array, so a small shape that they share is known."""
    count, left = divmod(len(leaves), len(items))
    shapes: list[tuple[int, ...]] = []
    for start in range(0 if left else count):
        first, *others = {getattr(leaf, "shape", ()) for leaf in leaves[start::count]}
        shapes.append(() if others or not all(0 < n <= _SMALL_EXTENT for n in first) else first)
    return _with_shapes(items, tuple(shapes)) if any(shapes) else items


def _with_shapes(items: tuple[Kind, ...], shapes: tuple[tuple[int, ...], ...]) -> tuple[Kind, ...]:
    known = cycle(shapes)

    def leaf(kind: Kind) -> Kind:
        shape = () if isinstance(kind, Static) else next(known)
        return _shaped(kind, shape) if shape else kind

    def node(kind: Any, children: list[Kind]) -> Kind:
        made: Any = kind.rebuild(children)
        return replace(kind, kind=made) if isinstance(kind, RepeatedInstance) else made

    return tuple([fold(item, leaf, node) for item in items])


@cache
def _shaped(kind: ArrayKind, shape: tuple[int, ...]) -> ArrayKind:
    return ArrayKind(replace(kind.type, extents=shape), kind.listed)


def native_copy(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """Aligned and in native byte order. It is contiguous, but what was broadcast stays so."""
    dtype = array.dtype.newbyteorder("=")
    if 0 not in array.strides or array.flags.c_contiguous:
        return array.astype(dtype, order="C")
    once = array[tuple(slice(None if stride else 1) for stride in array.strides)]
    copy = once.astype(dtype, order="C")
    strides = [new if old else 0 for new, old in zip(copy.strides, array.strides, strict=True)]
    return as_strided(copy, array.shape, strides)


def share_memory(a: np.ndarray[Any, Any], b: np.ndarray[Any, Any]) -> bool:
    """False only if no byte belongs to both."""
    try:
        return np.shares_memory(a, b, max_work=_OVERLAP_EFFORT)  # type: ignore[arg-type]
    except (np.exceptions.TooHardError, OverflowError):
        return True


def _is_setting(value: Any) -> bool:
    return type(value) in (bool, int) and abs(value) <= LARGEST_STATIC_EXTENT


def _is_plain_elsewhere(value: Any) -> bool:
    """A PyTorch or JAX array on the CPU, which indexes and broadcasts as an ndarray does.

    pandas and xarray go by labels, and a tensor that needs a gradient would lose it.
    """
    library = type(value).__module__.partition(".")[0]
    is_array = library in ("torch", "jaxlib") and hasattr(value, "__dlpack__")
    return is_array and not getattr(value, "requires_grad", False)


def _numbers_in(items: list[Any]) -> set[type] | None:
    """The classes in a list, or a rectangular nest of distinct lists, that one array can hold."""
    level = items
    for _ in range(_MOST_AXES):
        if (classes := set(map(type, level))) != {list}:
            alike = len(classes) == 1 and classes <= _NUMBER_KINDS.keys()
            return classes if alike or classes <= {bool, int, float, np.float64} else None
        if len(set(map(len, level))) > 1 or len(set(map(id, level))) < len(level):
            return None
        level = [item for row in level for item in row]
    return None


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


def unflatten(kind: Kind, leaves: Iterator[Any]) -> Any:
    """A new Python value with the structure of `kind`, holding these leaves."""
    return fold(kind, lambda leaf: python_atom(leaf, leaves), lambda k, items: k.sort.build(items))


def to_python(kind: Kind, leaves: Iterator[Any]) -> Any:
    """The same for leaves that compiled code has computed, so that each takes its kind's class."""

    def leaf(kind: Kind) -> Any:
        if isinstance(kind, NumberKind):
            return python_number(kind, next(leaves))
        found = python_atom(kind, leaves)
        return as_list(found, kind.listed) if isinstance(kind, ArrayKind) and kind.listed else found

    return fold(kind, leaf, lambda k, items: k.sort.build(items))


def as_list(array: np.ndarray[Any, Any], listed: Listed) -> Any:
    if listed is Listed.PYTHON_NUMBERS:
        return array.tolist()
    return [as_list(row, listed) for row in array] if array.ndim > 1 else list(array)


def python_atom(kind: Kind, leaves: Iterator[Any]) -> Any:
    """A Python value that is no container. It takes one of `leaves`, or none."""
    if isinstance(kind, Static):
        return kind.object
    leaf = next(leaves)
    return (
        python_number(kind, leaf) if isinstance(kind, NumberKind) and type(leaf) is float else leaf
    )


def python_number(kind: NumberKind, leaf: Any) -> Any:
    return PYTHON_TYPES[kind.type](leaf) if kind.weak else kind.type.dtype.type(leaf)
