"""The parts of a subject that the patterns of `match` name, and what `suppress` catches."""

import contextlib
from typing import Any

from retrograd.library.primitives import refuse
from retrograd.library.registry import internal


@internal
def argument(subject: Any, cls: Any, position: int) -> Any:
    if hasattr(cls, "__match_args__"):
        return getattr(subject, cls.__match_args__[position])
    return subject  # as in `case int(n)`


@internal
def without(mapping: Any, keys: Any) -> Any:
    return {key: value for key, value in mapping.items() if key not in keys}


@internal
def suppressed(manager: Any, *classes: Any) -> Any:
    if manager is not contextlib.suppress:
        refuse("`suppress` is not that of `contextlib`", "give it another name")
    return classes
