"""Mutable objects as records: making them, and loading and storing their fields."""

from retrograd.frontend.core.conversions import widen
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.values import Instance, Object, assemble, kind_of
from retrograd.ir.nodes import Value, const
from retrograd.trees.kinds import UNBOUND, InstanceKind, ir_types, record_type
from retrograd.trees.limits import require_modest_value
from retrograd.trees.walk import nodes

NOT_AN_ARGUMENT = -1


def new_instance(
    frame: Frame, cls: object, fields: dict[str, Object], identity: int = NOT_AN_ARGUMENT
) -> Instance:
    given = InstanceKind(cls, tuple(fields), tuple(map(kind_of, fields.values())))
    require_modest_value(sum(1 for _ in nodes(given)) - 1)
    kind = frame.session.layouts.layout(given)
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
    frame.session.layouts.admit(instance.kind, name, kind_of(value))
    values = widen(frame, value, instance.kind.fields[name])
    for slot, each in zip(slots(instance.kind, name), values, strict=True):
        frame.b.store(instance.value, each, [slot])


def slots(kind: InstanceKind, name: str) -> range:
    position = kind.names.index(name)
    start = 1 + sum(len(ir_types(item)) for item in kind.items[:position])
    return range(start, start + len(ir_types(kind.items[position])))
