"""Functions that make tables, such as a filter's design. They run once, when compiling."""

from types import ModuleType
from typing import Any

import numpy as np

from retrograd.library.primitives import known
from retrograd.library.registry import implements, internal

FROM_CONSTANTS: set[int] = set()  # by the identity of the target


def _call(function: Any, args: Any, names: Any, values: Any) -> Any:
    return function(*args, **dict(zip(names, values, strict=True)))


@internal
def _fresh(table: Any) -> Any:
    """Each call gets its own arrays, to write to."""
    if isinstance(table, tuple):
        return tuple(_fresh(each) for each in table)
    return table.copy() if isinstance(table, np.ndarray) else table


def from_constants(module: ModuleType, names: str) -> None:
    def register(target: Any) -> None:
        FROM_CONSTANTS.add(id(target))

        @implements(target)
        def table(*args: Any, **keywords: Any) -> Any:
            return _fresh(known(_call, target, args, tuple(keywords), tuple(keywords.values())))

    for name in names.split():
        register(getattr(module, name))
