"""Changes to a function's `**kwargs`, each of which gives a result and a new dict.

Nothing else can reach that dict, so `source/keywords.py` rebinds its name in place of changing it.
Its keys then stay known when compiling, and so do the flags among its values.
"""

from typing import Any

from retrograd.library.python.patterns import without
from retrograd.library.registry import internal

_ABSENT = object()


@internal
def pop(entries: Any, key: Any, default: Any = _ABSENT, /) -> Any:
    value = entries[key] if default is _ABSENT else entries.get(key, default)
    return value, without(entries, (key,))


@internal
def setdefault(entries: Any, key: Any, default: Any = None, /) -> Any:
    value = entries.get(key, default)
    return value, {**entries, key: value}


@internal
def update(entries: Any, other: Any = (), /, **named: Any) -> Any:
    return None, {**entries, **dict(other), **named}


@internal
def assign(entries: Any, value: Any, key: Any, /) -> Any:
    return None, {**entries, key: value}


@internal
def changed(change: Any, args: Any, named: Any, entries: Any) -> Any:
    """The dict is read last, since the arguments may change it too."""
    return change(entries, *args, **named)
