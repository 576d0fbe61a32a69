"""Emits the calls of `runtime/hosting.py`."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.values import NdArray, Number, Object, kind_of, tuple_of
from retrograd.frontend.objects.exports import for_python
from retrograd.frontend.objects.leaves import take_apart
from retrograd.ir import ops
from retrograd.ir.nodes import Value, const
from retrograd.ir.types import I64, Array, Layout, Scalar, Type, dtype_of
from retrograd.library.registry import emits
from retrograd.library.scipy.sparse import tools
from retrograd.runtime import hosting
from retrograd.trees.flatten import to_python
from retrograd.trees.kinds import Kind, Static, leaf_types
from retrograd.trees.sorts import SLICE
from retrograd.trees.walk import fold


@emits(tools.in_python)
def in_python(frame: Frame, function: Static, codes: Static, *args: Object) -> Object:
    b, values = frame.b, for_python(frame, tuple_of(args))
    kind, dtypes = kind_of(values), [np.dtype(code) for code in codes.object]
    ticket = b.alloc(I64, [1 + len(dtypes)], zeroed=True)

    def send(routine: ops.Routine, memory: Value, number: Value) -> None:
        b.emit_all(ops.FOREIGN, 0, ticket, memory, number, attr=routine)

    numbers, arrays = list[Value](), list[Value]()
    for leaf in take_apart(frame, values, []):
        if isinstance(leaf.type, Array):
            numbers += b.shape(leaf)
            arrays.append(leaf if leaf.type.layout is Layout.CONTIGUOUS else b.copy(leaf))
        elif dtype_of(leaf.type).kind == "f":
            arrays.append(b.in_memory(leaf))
        else:
            numbers.append(b.coerce(leaf, I64))
    header = b.alloc(I64, [len(numbers)])
    for k, number in enumerate(numbers):
        b.store(header, number, [k])
    for array in header, *arrays:
        size: Value = const(dtype_of(array.type).itemsize)
        for extent in b.shape(array):
            size = b.mul(size, extent)
        send(hosting.PUT, array, size)

    def hosted(given: Sequence[Any]) -> list[Any]:
        numbers, arrays = iter(given[0].view(np.int64).tolist()), iter(given[1:])
        leaves = (_leaf(type, numbers, arrays) for type in leaf_types(kind))
        found = function.object(*_python(kind, leaves))
        return [_vector(each, dtype) for each, dtype in zip(found, dtypes, strict=True)]

    name = f"{function.object.__module__}.{function.object.__name__} {codes.object} {kind!r}"
    send(hosting.RUN, header, const(hosting.register(name, hosted)))
    results = []
    for k, dtype in enumerate(dtypes):
        results.append(b.alloc(Scalar.of(dtype), [b.load(ticket, [1 + k])]))
        send(hosting.GET, results[-1], const(len(dtypes) - 1 - k))
    return tuple_of([Number(b.load(ticket, [0])), *map(NdArray, results)])


def _leaf(type: Type, numbers: Iterator[int], arrays: Iterator[Any]) -> Any:
    dtype = dtype_of(type)
    if isinstance(type, Array):
        return next(arrays).view(dtype).reshape([next(numbers) for _ in range(type.rank)])
    return next(arrays).view(dtype)[0] if dtype.kind == "f" else next(numbers)


def _python(kind: Kind, leaves: Iterator[Any]) -> Any:
    def node(kind: Any, items: list[Any]) -> Any:
        return slice(*items) if kind.sort == SLICE else kind.sort.build(items)

    return fold(kind, lambda leaf: to_python(leaf, leaves), node)


def _vector(found: Any, dtype: np.dtype[Any]) -> Any:
    found = np.ravel(found)
    if dtype == np.int32 != found.dtype and found.max(initial=0) > np.iinfo(dtype).max:
        raise MemoryError
    return np.ascontiguousarray(found, dtype)
