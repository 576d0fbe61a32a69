"""Mutable objects as records: making them, and loading and storing their fields."""

from dataclasses import is_dataclass

from retrograd.frontend.core.conversions import widen
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.values import (
    Compound,
    Instance,
    Object,
    assemble,
    kind_of,
    pinned_kind,
)
from retrograd.ir import ops
from retrograd.ir.nodes import FALSE, Value, const
from retrograd.trees.kinds import UNBOUND, InstanceKind, Kind, ir_types, record_type
from retrograd.trees.limits import require_modest_value
from retrograd.trees.sorts import TUPLE
from retrograd.trees.walk import nodes

NOT_AN_ARGUMENT = -1
IDENTITY = "<identity>"  # counts as a field that is assigned, where `is` can tell instances apart
_MARK = -2  # an identity that no instance has


def new_instance(
    frame: Frame, cls: object, fields: dict[str, Object], identity: int = NOT_AN_ARGUMENT
) -> Instance:
    given = InstanceKind(cls, tuple(fields), tuple(_stored_kind(cls, v) for v in fields.values()))
    require_modest_value(sum(1 for _ in nodes(given)) - 1)
    kind = frame.session.layouts.layout(given)
    values: list[Value] = [const(identity)]
    for name, item in kind.fields.items():
        values += widen(frame, fields.get(name, UNBOUND), item)
    return Instance(frame.b.record(record_type(kind), values), kind)


def _stored_kind(cls: object, value: Object) -> Kind:
    """A constant stays one in an ordinary object, until another value is stored in its place."""
    keeps_constants = isinstance(cls, type) and not is_dataclass(cls)
    is_shallow = not isinstance(value, Compound) or value.sort == TUPLE
    return pinned_kind(value) if keeps_constants and is_shallow else kind_of(value)


def current(frame: Frame, instance: Instance) -> Instance:
    """Itself, or a placeholder if its layout has just widened. See Note [Record layouts]."""
    layouts = frame.session.layouts
    if not layouts.stale or (kind := layouts.layout(instance.kind)) == instance.kind:
        return instance
    return Instance(Value(record_type(kind)), kind)


def admitting(frame: Frame, instance: Instance, name: str, kind: Kind) -> Instance:
    """The instance, now that its field is known to hold this kind too."""
    frame.session.layouts.admit(current(frame, instance).kind, name, kind)
    return current(frame, instance)


def identity_of(frame: Frame, instance: Instance) -> Value:
    """Which of the caller's instances it is, or NOT_AN_ARGUMENT."""
    return frame.b.load(instance.value, [0])


def are_one(frame: Frame, first: Instance, second: Instance) -> Value:
    """Whether they are one record: a mark on the first then shows on the second."""
    b, first, second = frame.b, current(frame, first), current(frame, second)
    if first.kind != second.kind:
        return FALSE
    identity = identity_of(frame, first)
    b.store(first.value, const(_MARK), [0])
    shows = b.emit(ops.EQ, identity_of(frame, second), _MARK)
    b.store(first.value, identity, [0])
    return shows


def load_field(frame: Frame, instance: Instance, name: str) -> Object:
    instance = current(frame, instance)
    values = (frame.b.load(instance.value, [slot]) for slot in slots(instance.kind, name))
    return assemble(instance.kind.fields[name], values)


def store_field(frame: Frame, instance: Instance, name: str, value: Object) -> None:
    instance = admitting(frame, instance, name, _stored_kind(instance.kind.cls, value))
    values = widen(frame, value, instance.kind.fields[name])
    for slot, each in zip(slots(instance.kind, name), values, strict=True):
        frame.b.store(instance.value, each, [slot])


def slots(kind: InstanceKind, name: str) -> range:
    position = kind.names.index(name)
    start = 1 + sum(len(ir_types(item)) for item in kind.items[:position])
    return range(start, start + len(ir_types(kind.items[position])))
