"""A call's arguments, with holes where another library's arrays go."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from retrograd.dispatch.dispatcher import Dispatcher
from retrograd.trees.flatten import flatten
from retrograd.trees.sorts import copy_with, map_leaves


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
        return array.item() if self.weak else array[()]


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
            operands.append(value)
            return _Hole(len(operands) - 1, getattr(value, "weak_type", False))

        self.dispatcher = dispatcher
        self._arguments = _with_holes((args, keywords), hole)
        self.count = len(operands)
        markers = [np.empty(1) for _ in operands]
        flat = flatten(dispatcher.bind(*self.filled(markers))[0])
        positions = {id(leaf): k for k, leaf in enumerate(flat.leaves)}
        self.leaves = [positions[id(marker)] for marker in markers]  # for each operand
        self.leaf_count, self.instance_count = len(flat.leaves), len(flat.instances)

    def filled(self, arrays: Sequence[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        args, keywords = map_leaves(
            self._arguments, lambda each: each.take(arrays) if type(each) is _Hole else each
        )
        return args, keywords


def _with_holes(value: Any, hole: Callable[[Any], Any]) -> Any:
    """A list of numbers would become one array, where each operand must be a leaf of its own."""

    def build(container: Any, items: list[Any]) -> Any:
        is_numbers = type(container) is list and _Hole in map(type, items)
        return tuple(items) if is_numbers else copy_with(container, items)

    return map_leaves(value, hole, build)
