"""The keyword options that every transform takes."""

import re
from dataclasses import dataclass, field, fields
from typing import Any

from retrograd.language.transforms import Differentiated, Wrapped

_UNITS = {"": 1, "B": 1, "KB": 10**3, "MB": 10**6, "GB": 10**9, "TB": 10**12}
_UNITS |= {"KIB": 2**10, "MIB": 2**20, "GIB": 2**30, "TIB": 2**40}


@dataclass(frozen=True, slots=True)
class Options:
    device: str | None = None  # None leaves the choice to the arguments
    memory: int | None = None
    check_bounds: bool = True
    strict_float: bool = False
    fallback: bool = field(default=True, repr=False)  # which does not change the code
    check_nans: bool = field(default=False, repr=False)  # nor does this


def inherited(function: Any) -> dict[str, Any]:
    """The options that an already transformed function was given."""
    return (
        getattr(function, "options", {}) if isinstance(function, Wrapped | Differentiated) else {}
    )


def options_for(function: Any, stated: dict[str, Any]) -> Options:
    given = inherited(function) | stated
    names = [each.name for each in fields(Options)]
    for name in given.keys() - names:
        raise TypeError(f"unknown option {name!r}; the options are {', '.join(names)}")
    device = given.get("device")
    if device not in (None, "cpu", "cuda", "cuda-sim"):
        raise ValueError(f"unknown device {device!r}; use 'cpu', 'cuda' or 'cuda-sim'")
    for name in given.keys() & {"check_bounds", "strict_float", "fallback", "check_nans"}:
        if given[name] not in (False, True):
            raise TypeError(f"{name} must be True or False, not {given[name]!r}")
    return Options(**{**given, "memory": _parse_bytes(given.get("memory"))})


def _parse_bytes(size: Any) -> int | None:
    if size is None:
        return None
    match = re.fullmatch(r"\s*(\d+\.?\d*(?:e\+?\d\d?)?)\s*([a-z]*)\s*", str(size), re.IGNORECASE)
    if not match or match[2].upper() not in _UNITS:
        raise ValueError(f"memory={size!r} is not a size; give bytes, or text such as '200MB'")
    return int(float(match[1]) * _UNITS[match[2].upper()])
