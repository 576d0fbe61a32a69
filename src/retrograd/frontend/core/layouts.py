"""The record layouts of mutable objects, which widen from one attempt at translation to the next.

Note [Record layouts]. A record has one type for life, but a field may be given a wider kind long
after the object was made, in any function. So the wider layout is noted in a table, and the whole
translation starts again, this time making the object with that layout from the beginning.
"""

import dataclasses

from retrograd.trees.kinds import (
    UNBOUND,
    CompoundKind,
    InstanceKind,
    Kind,
    MaybeKind,
    RepeatedInstance,
    join,
)


class Restart(Exception):
    """Something assumed so far has proved too narrow, and has been corrected."""


class Layouts:
    """What the attempts so far have learnt about instances."""

    def __init__(self) -> None:
        self._wider: dict[InstanceKind, InstanceKind] = {}
        self.assigned: set[tuple[InstanceKind, str]] = set()  # fields set after construction

    def resolve(self, kind: Kind) -> Kind:
        """A kind with the current layout for every instance in it."""
        match kind:
            case CompoundKind():
                return CompoundKind(kind.tag, tuple(map(self.resolve, kind.items)))
            case MaybeKind():
                return MaybeKind(self.resolve(kind.kind))
            case RepeatedInstance():
                return self.layout(kind.kind)
            case InstanceKind():
                return self.layout(kind)
        return kind

    def layout(self, kind: InstanceKind) -> InstanceKind:
        kind = InstanceKind(kind.cls, kind.names, tuple(map(self.resolve, kind.items)))
        return self.layout(self._wider[kind]) if kind in self._wider else kind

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
