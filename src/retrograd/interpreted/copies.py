"""The plain copies of its arguments that a compiled call runs on."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from retrograd.interpreted.adoption import lift
from retrograd.interpreted.boundary import is_numbers, parts, rebuilt
from retrograd.interpreted.conversions import holds_active
from retrograd.interpreted.reach import reaches, stripped
from retrograd.trees.kinds import Kind
from retrograd.trees.sorts import (
    split,
)


class Declined(Exception):
    """The call cannot run as machine code, and nothing has happened."""

    has_begun = False  # it compiled, but then raised, or gave what cannot be brought back


class Copies:
    """Plain copies of arguments. Each stands for the original, which is changed only afterwards."""

    def __init__(self) -> None:
        self.originals: dict[int, tuple[Any, Any]] = {}  # by the identity of the copy
        self._made: dict[int, Any] = {}
        self._open: set[int] = set()

    def of(self, value: Any) -> Any:
        value = lift(value)
        if id(value) in self._made:
            return self._made[id(value)]
        if id(value) in self._open:
            raise Declined
        if issubclass(type(value), np.ndarray | np.void) and holds_active(value):
            raise Declined  # records, or a subclass
        if isinstance(value, dict) and reaches(*value):
            raise Declined  # keys are constants to the compiler
        if type(value) is np.ndarray:
            made = value.view()  # until it is known to be written
        elif is_numbers(value):
            made = stripped(value)
        elif (found := parts(value)) is not None:
            self._open.add(id(value))
            made = rebuilt(value, list(map(self.of, found[1])))
        elif reaches(value):
            raise Declined
        else:
            return value
        if not isinstance(made, int | float | complex | np.generic):
            self._made[id(value)], self.originals[id(made)] = made, (made, value)
        return made

    def arrays(self) -> Iterator[tuple[Any, Any]]:
        return (pair for pair in self.originals.values() if isinstance(pair[0], np.ndarray))


def items_of(kind: Kind, value: Any) -> Sequence[Any]:
    if isinstance(value, complex | np.complexfloating | np.ndarray):
        return value.real, value.imag
    found = split(value)
    if found is None or len(found[1]) != len(kind.children or ()):
        raise Declined
    return found[1]
