"""What the transforms ask of the place where they run.

A transform is written once, against these classes. `dispatch/` implements them for a call from
Python, on NumPy arrays, and `frontend/derivatives/` for a call in compiled code, by emitting IR.
`V` is a value there, and `L` one of its leaves: a scalar or an array.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from retrograd.ir.types import Array, Type
from retrograd.language.transforms import Argnums
from retrograd.trees.kinds import Container, Kind, float_leaves, leaf_types
from retrograd.trees.sorts import Sort

V = TypeVar("V")
L = TypeVar("L")


class Names(NamedTuple):
    """The names of a call's values, with defaults filled in."""

    all: tuple[str, ...]
    keywords: tuple[str, ...] = ()  # the last of them, which are passed by name
    unplaced: int = 0  # how many of those go to `**`, and so have no position


@dataclass(frozen=True, slots=True)
class Selection:
    """A value, and the positions of its float leaves among a call's arguments or its results."""

    kind: Kind
    leaves: tuple[int, ...]
    argnums: Argnums = ()  # of arguments, by name

    @property
    def types(self) -> list[Type]:
        every = leaf_types(self.kind)
        return [every[k] for k in float_leaves(self.kind)]

    @property
    def is_scalars(self) -> bool:
        return not any(isinstance(type, Array) for type in self.types)


class Values(ABC, Generic[V, L]):
    """How values are taken apart and put together."""

    none: V

    def is_none(self, value: V) -> bool:
        return type(value) is type(self.none) and value == self.none

    @abstractmethod
    def refusal(self, error: type[Exception], message: str, hint: str) -> Exception:
        """The exception for a transform that is misused. Python would raise `error`."""

    @abstractmethod
    def split(self, value: V) -> tuple[Sort, Sequence[V]] | None:
        """The sort and the items of a container."""

    @abstractmethod
    def describe(self, value: V) -> str: ...

    @abstractmethod
    def array_dtype(self, value: V) -> np.dtype[Any] | None:
        """The value's dtype; None unless it is an array with an axis.

        Numbers and lists take any dtype.
        """

    @abstractmethod
    def atom(self, kind: Kind, leaf: L | None) -> V:
        """The derivative of a number or an array; or, with no leaf, a static object itself."""

    @abstractmethod
    def container(self, kind: Container, items: list[V]) -> V: ...


class LinearMap(ABC, Generic[V, L]):
    """The derivative of a call in one mode: from tangents to tangents, or seeds to gradients."""

    values: Values[V, L]
    inputs: Selection
    output: Selection

    @abstractmethod
    def apply(self, given: Sequence[V | None], role: str, batched: bool) -> Sequence[L]:
        """Apply the map to one part for each incoming leaf, None for zero.

        `role` names them if they do not fit.
        """

    @abstractmethod
    def matrix(self) -> Sequence[Sequence[V]]:
        """By leaf of the result and then of the inputs: a block shaped result-then-argument."""

    @abstractmethod
    def finish(self) -> V:
        """The call's own result. Its arguments then hold what one plain call would leave."""


class Differentiable(ABC, Generic[V, L]):
    """A call that has its arguments, and has not yet been made."""

    values: Values[V, L]
    names: Names
    arguments: Mapping[str, tuple[Kind, int]]  # each one's kind, and its first leaf

    @property
    @abstractmethod
    def result(self) -> Kind: ...

    @abstractmethod
    def gradient(self, inputs: Selection, output: Selection) -> tuple[V, Sequence[L]]:
        """Make the call. Gives its result, and the gradient of a scalar `output`."""

    @abstractmethod
    def linearise(self, inputs: Selection, output: Selection, reverse: bool) -> LinearMap[V, L]: ...

    @abstractmethod
    def curvature(self, inputs: Selection, output: Selection) -> LinearMap[V, L]:
        """Forward mode over the reverse Jacobian, whose blocks are this map's result."""

    @abstractmethod
    def size(self, selection: Selection, of_result: bool) -> float:
        """How many floats it holds; infinite if that is not known yet."""
