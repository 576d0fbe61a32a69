"""Mutable objects as records.

Note [Record layouts]. A record has one type for life, but a field may be given a wider kind long
after the object was made, in any function. So the wider layout is noted in a table, and the whole
translation starts again, this time making the object with that layout from the beginning.
"""

import dataclasses

from retrograd.frontend.conversions import widen
from retrograd.frontend.frame import Frame
from retrograd.frontend.kinds import (
    UNBOUND,
    CompoundKind,
    InstanceKind,
    Kind,
    MaybeKind,
    Twin,
    ir_types,
    join,
    parts,
    record_type,
)
from retrograd.frontend.limits import require_modest_value
from retrograd.frontend.values import Instance, Object, assemble, kind_of
from retrograd.ir.nodes import Value, const

NOT_AN_ARGUMENT = -1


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
            case Twin():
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


def new_instance(
    frame: Frame, cls: object, fields: dict[str, Object], identity: int = NOT_AN_ARGUMENT
) -> Instance:
    given = InstanceKind(cls, tuple(fields), tuple(map(kind_of, fields.values())))
    require_modest_value(sum(1 for _ in parts(given)) - 1)
    kind = frame.translator.layouts.layout(given)
    values: list[Value] = [const(identity)]
    for name, item in kind.fields.items():
        values += widen(frame, fields.get(name, UNBOUND), item)
    return Instance(frame.b.record(record_type(kind), values), kind)


def identity_of(frame: Frame, instance: Instance) -> Value:
    """Which of the caller's instances it is, or NOT_AN_ARGUMENT."""
    return frame.b.load(instance.value, [0])


def load_field(frame: Frame, instance: Instance, name: str) -> Object:
    values = (frame.b.load(instance.value, [slot]) for slot in slots(instance.kind, name))
    return assemble(instance.kind.fields[name], values)


def store_field(frame: Frame, instance: Instance, name: str, value: Object) -> None:
    frame.translator.layouts.admit(instance.kind, name, kind_of(value))
    values = widen(frame, value, instance.kind.fields[name])
    for slot, each in zip(slots(instance.kind, name), values, strict=True):
        frame.b.store(instance.value, each, [slot])


def slots(kind: InstanceKind, name: str) -> range:
    position = kind.names.index(name)
    start = 1 + sum(len(ir_types(item)) for item in kind.items[:position])
    return range(start, start + len(ir_types(kind.items[position])))
