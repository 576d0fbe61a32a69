"""A cache of compiled code that does not keep the user's data alive for long.

Code refers to its function and to the objects that it was specialised for. A training loop makes
new ones at each step, so an entry that holds any is on probation among the last few. It joins the
long list only if those same objects come back after it was dropped.
"""

from collections import OrderedDict
from collections.abc import Hashable, Sequence
from contextlib import suppress
from threading import RLock
from typing import Any, Generic, TypeVar
from weakref import WeakValueDictionary

T = TypeVar("T")

MOST_KEPT = 512
MOST_ON_PROBATION = 6


class Recent(Generic[T]):
    def __init__(self) -> None:
        self._kept: OrderedDict[Hashable, T] = OrderedDict()
        self._on_probation: OrderedDict[Hashable, tuple[T, Sequence[Any]]] = OrderedDict()
        self._dropped: WeakValueDictionary[int, Any] = WeakValueDictionary()
        self._lock = RLock()

    def get(self, key: Hashable) -> T | None:
        if (found := self._kept.get(key)) is not None:
            return found
        with self._lock:
            if (entry := self._on_probation.get(key)) is None:
                return None
            self._on_probation.move_to_end(key)
            return entry[0]

    def put(self, key: Hashable, value: T, held: Sequence[Any]) -> T:
        """`held` are the objects of the user's that the entry refers to, if they may hold data."""
        with self._lock:
            if key in self._kept or all(self._dropped.get(id(each)) is each for each in held):
                self._kept[key] = value
            else:
                self._on_probation[key] = value, held
            if len(self._kept) > MOST_KEPT:
                self._kept.popitem(last=False)
            if len(self._on_probation) > MOST_ON_PROBATION:
                for each in self._on_probation.popitem(last=False)[1][1]:
                    with suppress(TypeError):  # it takes no weak reference
                        self._dropped[id(each)] = each
        return value

    def cache_clear(self) -> None:
        self._kept.clear()
        self._on_probation.clear()
