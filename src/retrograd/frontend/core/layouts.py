"""The record layouts of mutable objects, which widen from one attempt at translation to the next.

Note [Record layouts]. A record has one type for life, but a field may be given a wider kind long
after the object was made, in any function. So the wider layout is noted in a table, and the whole
translation is made again, this time making the object with that layout from the beginning. The
attempt that found it is `stale`: it goes on, over placeholders, only to find more.

Note [Containers]. A list or a dict is held as its items, at no cost, for as long as nothing changes
it. Its sort names its origin, the place that made it. A change *promotes* that place, and in the
next attempt it makes an instance of a class from `library/python/containers.py`.
"""

import dataclasses
from collections.abc import Hashable
from typing import NoReturn, Self, cast

from retrograd.language.errors import CompileError
from retrograd.trees.kinds import (
    UNBOUND,
    CompoundKind,
    Container,
    InstanceKind,
    Kind,
    column_kind,
    join,
)
from retrograd.trees.limits import LimitExceeded
from retrograd.trees.sorts import SITE, ColumnSort, DictSort, ListSort
from retrograd.trees.subclasses import is_ordinary
from retrograd.trees.variables import Variable
from retrograd.trees.walk import fold, nodes

HELD = " held"  # after a list's origin: it is to be made item by item, however costly that is


class Restart(Exception):
    """Something assumed so far has proved too narrow, and has been corrected."""


class Promotable(CompileError):
    """A refusal that promoting `origin` lifts. That is the last resort, after constants."""

    origin: Hashable

    def lifted_by(self, origin: Hashable) -> Self:
        self.origin = origin
        return self


class Layouts:
    """What the attempts so far have learnt about mutable objects."""

    def __init__(self) -> None:
        self._wider: dict[Kind, InstanceKind] = {}
        # By the identity of the first, since a hash walks the whole kind.
        self._resolved: dict[int, tuple[InstanceKind, InstanceKind]] = {}
        self.assigned: set[tuple[InstanceKind, str]] = set()  # fields set after construction
        self.promoted: set[Hashable] = set()  # see Note [Containers]
        self.changing: dict[int, object] = {}  # by identity, outside objects that are assigned to
        self.variables: dict[tuple[int, str], Variable] = {}  # by owner's identity and name
        self.linked: set[tuple[type, str]] = set()  # fields, by class; see Note [Links]
        self.stale = False

    def resolve(self, kind: Kind) -> Kind:
        """A kind with the current layout for every instance in it."""

        def node(old: Container, children: list[Kind]) -> Kind:
            if isinstance(old.sort, ColumnSort):
                return column_kind(self.resolve(old.sort.item))
            new = old.rebuild(children)
            return self.resolve(self._wider[new]) if new in self._wider else new

        return fold(kind, lambda leaf: leaf, node)

    def layout(self, kind: InstanceKind) -> InstanceKind:
        if id(kind) not in self._resolved:
            self._resolved[id(kind)] = kind, cast(InstanceKind, self.resolve(kind))
        return self._resolved[id(kind)][1]

    def promote(self, origin: Hashable) -> bool:
        """Have a place make containers that can change. False if none is known."""
        if origin is not None and origin not in self.promoted:
            self.promoted.add(origin)
            self.stale = True
        return origin is not None

    def unify(self, a: Kind, b: Kind) -> Kind | None:
        """Give two mutable objects of one class the same layout, if they can have it."""
        if isinstance(a, InstanceKind) and isinstance(b, InstanceKind):
            return self._unify_instances(self.layout(a), self.layout(b)) if a.cls == b.cls else None
        if _container_class(a) is None or _container_class(a) is not _container_class(b):
            return None
        held = [each.sort for each in (a, b) if isinstance(each, CompoundKind)]
        origins = [sort.origin for sort in held if isinstance(sort, ListSort | DictSort)]
        is_wanted = _container_class(a) is list or len(held) == 1  # dicts may differ in their keys
        if None in origins or not is_wanted:
            return None
        for origin in origins:
            self.promote(origin)
        return b if isinstance(b, InstanceKind) else a

    def _unify_instances(self, a: InstanceKind, b: InstanceKind) -> Kind:
        if a != b:
            first, second = a.fields, b.fields
            fields = {
                name: join(first.get(name, UNBOUND), second.get(name, UNBOUND), self.unify)
                for name in first | second
                if name != SITE
            }
            self._widen((a, b), second | first | fields)
        return self.layout(a)

    def admit(self, kind: InstanceKind, name: str, stored: Kind) -> None:
        """Make sure that a field can hold a value of kind `stored`."""
        fields = kind.fields
        wider = join(fields.get(name, UNBOUND), stored, self.unify)
        if wider != fields.get(name):
            self._widen((kind,), {**fields, name: wider})
        self.assigned.add((kind, name))

    def _widen(self, kinds: tuple[InstanceKind, ...], fields: dict[str, Kind]) -> None:
        cls, names = kinds[0].cls, list(fields)
        if isinstance(cls, type) and dataclasses.is_dataclass(cls):
            declared = [each.name for each in dataclasses.fields(cls) if each.name in fields]
            names = declared + sorted(fields.keys() - declared)
        wider = InstanceKind(cls, tuple(names), tuple(self.resolve(fields[n]) for n in names))
        if any(_reaches(item, kinds) for item in wider.items):
            self._break_cycle(wider, kinds)
        self._wider.update({kind: wider for kind in kinds if kind != wider})
        self._resolved.clear()
        self.stale = True

    def _break_cycle(self, wider: InstanceKind, kinds: tuple[InstanceKind, ...]) -> NoReturn:
        """Link the first attributes through which a layout leads back to itself."""
        for part in nodes(wider, _contents):
            if isinstance(part, InstanceKind) and isinstance(part.cls, type):
                fields = part.fields.items() if is_ordinary(part.cls) else ()
                if new := {(part.cls, n) for n, k in fields if _reaches(k, kinds)} - self.linked:
                    self.linked |= new
                    self._wider.clear()
                    self._resolved.clear()
                    self.assigned.clear()
                    raise Restart
        raise LimitExceeded(
            "a container cannot hold another of its own kind, as nested lists of any depth do",
            "make each node an instance of a class",
        )


def _reaches(kind: Kind, targets: tuple[InstanceKind, ...]) -> bool:
    return any(part in targets for part in nodes(kind, _contents))


def _contents(kind: Kind) -> tuple[Kind, ...] | None:
    is_column = isinstance(kind, CompoundKind) and isinstance(kind.sort, ColumnSort)
    return (kind.sort.item,) if is_column else kind.children  # type: ignore[union-attr]


def _container_class(kind: Kind) -> type | None:
    if isinstance(kind, CompoundKind) and isinstance(kind.sort, ListSort | DictSort):
        return kind.sort.python_class
    return getattr(kind.cls, "stands_for", None) if isinstance(kind, InstanceKind) else None
