"""Python's own values, as the transforms take them apart and put derivatives together."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from retrograd.dispatch.shadows import ARRAYS
from retrograd.dispatch.transfers import DeviceTransfer
from retrograd.ir.types import Array, Type, dtype_of
from retrograd.runtime.cuda.arrays import DeviceArray
from retrograd.runtime.cuda.dlpack import borrow, is_on_gpu
from retrograd.transforms.protocols import Values
from retrograd.transforms.structure import mismatch
from retrograd.trees.flatten import python_atom
from retrograd.trees.kinds import Container, Kind
from retrograd.trees.sorts import TUPLE, DictSort, Split, split
from retrograd.trees.subclasses import require_plain_array

Shape: TypeAlias = tuple[int, ...]


class PythonValues(Values[Any, Any]):
    none = None

    def __init__(self, transfer: DeviceTransfer | None) -> None:
        self._transfer = transfer

    def refusal(self, error: type[Exception], message: str, hint: str) -> Exception:
        return error(f"{message}; {hint}")

    def split(self, value: Any) -> Split | None:
        if isinstance(value, dict):
            return DictSort(tuple(value)), tuple(value.values())
        return split(value) or ((TUPLE, value) if isinstance(value, tuple | list) else None)

    def describe(self, value: Any) -> str:
        return repr(value)

    def array_dtype(self, value: Any) -> np.dtype[Any] | None:
        value = borrow(value) if is_on_gpu(value) else value
        return value.dtype if isinstance(value, ARRAYS) and value.ndim else None

    def atom(self, kind: Kind, leaf: Any) -> Any:
        return python_atom(kind, iter([self.deliver(leaf)]))

    def container(self, kind: Container, items: list[Any]) -> Any:
        return kind.sort.build(items)

    def deliver(self, leaf: Any) -> Any:
        """An array in the library, and on the device, that the arguments came from."""
        return self._transfer.deliver(leaf) if self._transfer else leaf

    def checked(
        self,
        given: Sequence[Any],
        types: Sequence[Type],
        shapes: Sequence[Shape],
        role: str,
        batched: bool,
    ) -> list[Any]:
        """Seeds or tangents as new contiguous arrays of these shapes, after any lane axis."""
        leaves = [borrow(leaf) if is_on_gpu(leaf) else leaf for leaf in given]
        first = next((np.shape(leaf) for leaf in leaves if leaf is not None), ())
        if batched and not first:
            raise ValueError(f"{role} of a batch needs a leading lane axis")
        lane_axis = first[:1] if batched else ()
        stays = self._transfer is not None and not batched  # lanes are packed on the host
        return [
            self._checked_leaf(leaf, lane_axis + shape, dtype_of(type), role, stays)
            for leaf, shape, type in zip(leaves, shapes, types, strict=True)
        ]

    def _checked_leaf(
        self, leaf: Any, shape: Shape, dtype: np.dtype[Any], role: str, stays: bool
    ) -> Any:
        """An array that is on a device can be copied there, if it `stays`."""
        if leaf is None:
            return np.zeros(shape, dtype)
        if isinstance(leaf, np.ndarray):
            require_plain_array(leaf)
        stays = stays and isinstance(leaf, DeviceArray) and leaf.flags.c_contiguous and bool(shape)
        found = leaf if stays else np.asarray(leaf)
        if found.dtype.kind not in "fiub":
            raise mismatch(self, role, f"of dtype {dtype}", str(found.dtype))
        if found.shape != shape:
            raise ValueError(f"{role} must have the shape {shape}, not {found.shape}")
        return found.copy() if stays else np.array(found, dtype, order="C")


def as_arrays(derivatives: Sequence[Any], types: Sequence[Type]) -> list[Any]:
    """Compiled code gives scalars as Python floats. These are 0-d arrays of their own dtype."""
    pairs = zip(derivatives, types, strict=True)
    return [x if isinstance(x, DeviceArray) else np.asarray(x, dtype_of(t)) for x, t in pairs]


def as_operands(derivatives: Sequence[Any], types: Sequence[Type]) -> list[Any]:
    """The inverse of `as_arrays`."""
    pairs = zip(derivatives, types, strict=True)
    return [each if each.ndim or isinstance(t, Array) else each.item() for each, t in pairs]
