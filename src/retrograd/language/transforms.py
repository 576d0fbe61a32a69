"""Descriptions of transformed functions, which the public objects subclass."""

from collections.abc import Callable
from typing import Any


class Wrapped:
    """A callable that means just what `__wrapped__` means, so the front end reads through it."""

    __wrapped__: Callable[..., Any]


def unwrap(function: Any) -> Any:
    """The callable beneath any `Wrapped` objects and Numba dispatchers.

    Ordinary decorators stay, since their wrappers may change the meaning.
    """
    while True:
        if isinstance(function, Wrapped):
            function = function.__wrapped__
        elif type(function).__module__.startswith("numba.") and hasattr(function, "py_func"):
            function = function.py_func
        else:
            return function
