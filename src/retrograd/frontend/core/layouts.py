"""The record layouts of mutable objects, which widen from one attempt at translation to the next.

Note [Record layouts]. A record has one type for life, but a field may be given a wider kind long
after the object was made, in any function. So the wider layout is noted in a table, and the whole
translation starts again, this time making the object with that layout from the beginning.
"""

import dataclasses
from typing import cast

from retrograd.trees.kinds import (
    UNBOUND,
    Container,
    InstanceKind,
    Kind,
    join,
)
from retrograd.trees.walk import fold


class Restart(Exception):
    """Something assumed so far has proved too narrow, and has been corrected."""


class Layouts:
    """What the attempts so far have learnt about instances."""

    def __init__(self) -> None:
        self._wider: dict[Kind, InstanceKind] = {}
        self.assigned: set[tuple[InstanceKind, str]] = set()  # fields set after construction

    def resolve(self, kind: Kind) -> Kind:
        """A kind with the current layout for every instance in it."""

        def node(old: Container, children: list[Kind]) -> Kind:
            new = old.rebuild(children)
            return self.resolve(self._wider[new]) if new in self._wider else new

        return fold(kind, lambda leaf: leaf, node)

    def layout(self, kind: InstanceKind) -> InstanceKind:
        return cast(InstanceKind, self.resolve(kind))

    def unify(self, a: InstanceKind, b: InstanceKind) -> Kind:
        """Give two sorts of instance of one class the same layout."""
        first, second = a.fields, b.fields
        self._widen(
            (a, b),
            {
                name: join(first.get(name, UNBOUND), second.get(name, UNBOUND), self.unify)
                for name in first | second
            },
        )
        raise Restart

    def admit(self, kind: InstanceKind, name: str, stored: Kind) -> None:
        """Make sure that a field can hold a value of kind `stored`."""
        fields = kind.fields
        wider = join(fields.get(name, UNBOUND), stored, self.unify)
        if wider != fields.get(name):
            self._widen((kind,), {**fields, name: wider})
            raise Restart
        self.assigned.add((kind, name))

    def _widen(self, kinds: tuple[InstanceKind, ...], fields: dict[str, Kind]) -> None:
        cls = kinds[0].cls
        declared = [f.name for f in dataclasses.fields(cls)] if isinstance(cls, type) else []
        names = [name for name in declared if name in fields] + sorted(fields.keys() - declared)
        wider = InstanceKind(cls, tuple(names), tuple(fields[name] for name in names))
        self._wider.update({kind: wider for kind in kinds if kind != wider})
