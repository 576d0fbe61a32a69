"""What a callable takes, on every Python."""

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

# An argument of `functools.partial` that the call fills in. It is new in Python 3.14.
PLACEHOLDER: object = getattr(functools, "Placeholder", object())

if sys.version_info >= (3, 14):
    from annotationlib import Format

    _UNEVALUATED: dict[str, Any] = {"annotation_format": Format.FORWARDREF}
else:
    _UNEVALUATED: dict[str, Any] = {}


def signature_of(function: Callable[..., Any], follow_wrapped: bool = True) -> inspect.Signature:
    """From Python 3.14 an annotation may name what only a type checker imports."""
    return inspect.signature(function, follow_wrapped=follow_wrapped, **_UNEVALUATED)  # noqa: TID251
