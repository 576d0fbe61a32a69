"""Changes to a dict that give a result and a new dict. See Note [Rebinding]."""

from typing import Any

from retrograd.library.python.patterns import without
from retrograd.library.registry import internal

_ABSENT = object()


def changed(method: str, args: Any, named: Any, container: Any) -> tuple[Any, Any]:
    """A method's result, and the container. That is read last, as the arguments may change it."""
    raise NotImplementedError


@internal
def pop(entries: Any, key: Any, default: Any = _ABSENT, /) -> Any:
    value = entries[key] if default is _ABSENT else entries.get(key, default)
    return value, without(entries, (key,))


@internal
def setdefault(entries: Any, key: Any, default: Any = None, /) -> Any:
    value = entries.get(key, default)
    return value, {**entries, key: value}


@internal
def update(entries: Any, other: Any = None, /, **named: Any) -> Any:
    return None, {**entries, **(other or {}), **named}


@internal
def assign(entries: Any, value: Any, key: Any, /) -> Any:
    return None, {**entries, key: value}


OF_DICTS = {each.__name__: each for each in (pop, setdefault, update, assign)} | {"delete": pop}
