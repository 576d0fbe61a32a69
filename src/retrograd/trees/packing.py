"""Containers of any length and depth as two flat arrays, in which they leave compiled code.

[np.array([0.5, 1.5]), np.array([2.5])]     integers: 2, 2, 1     floats: 0.5, 1.5, 2.5
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from retrograd.ir.types import dtype_of
from retrograd.library.python.containers import Container, Entries
from retrograd.trees.flatten import to_python
from retrograd.trees.kinds import (
    ArrayKind,
    InstanceKind,
    Kind,
    MaybeKind,
    NumberKind,
    Static,
    alternatives,
    is_pinned,
)
from retrograd.trees.sorts import MISSING, SITE, UNION, DataSort, collection


@dataclass(frozen=True)
class PackedSort(DataSort):
    """A value of this kind. Its items are its integers and its floats, each in order."""

    kind: Kind

    def build(self, items: list[Any], instances: Sequence[Any] = ()) -> Any:
        """The caller's own `instances` come back as themselves."""
        if items[0] is None:
            raise TypeError(
                "a list of arrays or tuples whose length varies has no derivative of its own;"
                " return np.array of it"
            )
        return _Unpacker(items[0], items[1], instances).read(self.kind)

    def describe(self, count: int) -> str:
        return "container whose length varies"


def has_columns(kind: Kind) -> bool:
    """Whether it is a container of run-time length."""
    cls = kind.cls if isinstance(kind, InstanceKind) else None
    return isinstance(cls, type) and issubclass(cls, Container) and bool(cls.COLUMNS)


def content_columns(kind: InstanceKind) -> list[str]:
    return [name for name in ("_items", "_keys", "_values") if name in kind.names]


class _Unpacker:
    def __init__(self, integers: Any, floats: Any, instances: Sequence[Any]) -> None:
        self._instances = instances
        self._rest = {False: np.asarray(integers), True: np.asarray(floats)}

    def _take(self, count: int, is_float: bool = False) -> Any:
        rest = self._rest[is_float]
        self._rest[is_float] = rest[count:]
        return rest[:count]

    def read(self, kind: Any) -> Any:
        if isinstance(kind, Static):
            self._take(is_pinned(kind))  # compiled code holds it as a number
            return kind.object
        if isinstance(kind, NumberKind | ArrayKind):
            dtype = dtype_of(kind.type)
            shape = self._take(kind.type.rank) if isinstance(kind, ArrayKind) else ()
            leaf = self._take(math.prod(shape), dtype.kind == "f").astype(dtype).reshape(shape)
            return to_python(kind, iter([leaf]))
        if isinstance(kind, MaybeKind):
            return self.read(kind.kind) if self._take(1)[0] else MISSING
        if kind.sort == UNION:
            return self.read(alternatives(kind)[self._take(1)[0]])
        if has_columns(kind):
            return self._container(kind)
        identity = self._take(1)[0] if isinstance(kind, InstanceKind) else -1
        items = [self.read(item) for item in kind.items]
        if 0 <= identity < len(self._instances):
            return self._instances[identity]
        if isinstance(kind, InstanceKind) and kind.cls is Entries:
            pairs = zip(kind.names, items, strict=True)
            return {name: item for name, item in pairs if item is not MISSING and name != SITE}
        return kind.sort.build(items)

    def _container(self, kind: Any) -> Any:
        fields, cls = kind.fields, kind.cls.stands_for
        factory = getattr(fields.get("default_factory"), "object", None)
        setting = self.read(fields["maxlen"]) if "maxlen" in fields else factory
        kinds = [fields[name].sort.item for name in content_columns(kind)]
        rows = [tuple(map(self.read, kinds)) for _ in range(self._take(1)[0])]
        return collection(cls, setting, rows if len(kinds) > 1 else (item for (item,) in rows))
