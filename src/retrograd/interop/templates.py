"""A call's arguments, with holes where another library's arrays go.

A complex array crosses as its two parts, which its own library takes and joins. So an operator is
real, and a gradient by a complex value follows that library's convention with no conversion.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from retrograd.dispatch.dispatcher import Dispatcher
from retrograd.runtime.cuda.arrays import DeviceArray
from retrograd.trees.flatten import flatten, python_atom
from retrograd.trees.kinds import Kind
from retrograd.trees.sorts import COMPLEX, copy_with, map_leaves
from retrograd.trees.walk import fold


@dataclass(frozen=True, slots=True)
class Spec:
    """An array without its contents."""

    shape: tuple[Any, ...]  # None for an extent that cannot be told beforehand
    dtype: np.dtype[Any]


class _Hole:
    def __init__(self, number: int, weak: bool) -> None:
        self.number, self.weak = number, weak

    def take(self, arrays: Sequence[Any]) -> Any:
        """Libraries hold numbers as 0-d arrays."""
        array = arrays[self.number]
        if array.ndim:
            return array
        return np.asarray(array).item() if self.weak else np.asarray(array)[()]


class _ComplexHole(_Hole):
    def __init__(self, real: _Hole, imag: _Hole) -> None:
        self.parts = real, imag

    def take(self, arrays: Sequence[Any]) -> Any:
        """Parts that are on a GPU are joined on the host."""
        parts = (part.take(arrays) for part in self.parts)
        return COMPLEX.build([np.asarray(x) if isinstance(x, DeviceArray) else x for x in parts])


class Template:
    def __init__(
        self,
        dispatcher: Dispatcher,
        args: tuple[Any, ...],
        keywords: dict[str, Any],
        is_operand: Callable[[Any], bool],
        operands: list[Any],
    ) -> None:
        """Appends what it takes out of the arguments to `operands`."""

        def hole(value: Any) -> Any:
            if not is_operand(value):
                return value
            if "complex" in str(value.dtype):  # the one test that suits every library's dtypes
                return _ComplexHole(hole(value.real), hole(value.imag))
            operands.append(value)
            return _Hole(len(operands) - 1, getattr(value, "weak_type", False))

        self.dispatcher = dispatcher
        self._arguments = _with_holes((args, keywords), hole)
        self.count = len(operands)
        markers = list(np.empty((self.count, 1)))  # two neighbours make a complex array in place
        flat = flatten(dispatcher.bind(*self.filled(markers))[0])
        arrays = ((k, leaf) for k, leaf in enumerate(flat.leaves) if isinstance(leaf, np.ndarray))
        positions = {leaf.ctypes.data: k for k, leaf in arrays}
        self.leaves = [positions[marker.ctypes.data] for marker in markers]  # for each operand
        self.leaf_count, self.instance_count = len(flat.leaves), len(flat.instances)

    def filled(self, arrays: Sequence[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        args, keywords = map_leaves(
            self._arguments, lambda each: each.take(arrays) if isinstance(each, _Hole) else each
        )
        return args, keywords


def _with_holes(value: Any, hole: Callable[[Any], Any]) -> Any:
    """A list of numbers would become one array, where each operand must be a leaf of its own."""

    def build(container: Any, items: list[Any]) -> Any:
        has_holes = any(isinstance(item, _Hole) for item in items)
        if isinstance(container, np.ndarray):
            return _ComplexHole(*items)
        return (
            tuple(items) if type(container) is list and has_holes else copy_with(container, items)
        )

    return map_leaves(value, hole, build)


def assembled(kind: Kind, arrays: Iterable[Any], join: Callable[[Any, Any], Any]) -> Any:
    """A result that holds a library's arrays. `join` makes a complex one of its parts."""
    leaves = iter(arrays)
    return fold(
        kind,
        lambda leaf: python_atom(leaf, leaves),
        lambda node, items: join(*items) if node.sort == COMPLEX else node.sort.build(items),
    )
