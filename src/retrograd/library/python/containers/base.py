"""What the containers share, and the helpers whose IR the front end emits for them."""

from types import FunctionType
from typing import Any, ClassVar

from retrograd.library.registry import internal

LEAST_ROOM = 8
CALLED = "_place", "_unlink"  # the methods of tables that are too long to translate in place


def write(owner: Any, column: str, index: int, value: Any) -> None:
    """Store a value, widening the column's kind to hold it."""
    raise NotImplementedError


def relocate(owner: Any, column: str, room: int, start: int, count: int, to: int) -> None:
    """Give a column new memory, and copy `count` of its values from `start` to `to` there."""
    raise NotImplementedError


def bucket(key: Any, count: int) -> int:
    """A key's hash, below a `count` that is a power of two."""
    raise NotImplementedError


def item_of(iterable: Any, position: int) -> Any:
    """What a loop over it would take on this trip."""
    raise NotImplementedError


class Container:
    COLUMNS: ClassVar[tuple[str, ...]] = ()
    COUNTERS: ClassVar[tuple[str, ...]] = ("_size", "_room")
    stands_for: ClassVar[type]
    _size: int
    _room: int

    def __init_subclass__(cls) -> None:
        for method in {each for each in vars(cls).values() if isinstance(each, FunctionType)}:
            if method.__name__ not in CALLED:
                internal(method)
