"""The attributes of the user's objects, some of which would make a record's type contain itself.

Note [Links]. A node of a tree holds nodes, and a part may know its owner. But types are finite. So
one attribute of such a cycle is *linked*: its values lie in a list that lasts as long as the call,
and the record holds only a position there. Every function gets that list as it does a global.

    node.next = other     ->     node.next = len(targets); targets.append(other)
    node.next             ->     targets[node.next]
"""

from collections.abc import Mapping
from dataclasses import dataclass
from types import FunctionType
from typing import cast

from retrograd.frontend.core.branches import choose
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.globals import captured_value
from retrograd.frontend.core.values import Compound, Instance, Maybe, Number, Object, ir_values
from retrograd.frontend.objects.closures import storable
from retrograd.frontend.objects.columns import item_at, size_of
from retrograd.frontend.objects.instances import (
    NOT_AN_ARGUMENT,
    load_field,
    new_instance,
    store_field,
)
from retrograd.library.python.containers import List
from retrograd.trees.kinds import UNBOUND
from retrograd.trees.sorts import Sort


@dataclass(frozen=True)
class LinkSort(Sort):
    """The value of this attribute. Its one item is a position. The sort also names the list."""

    cls: object
    name: str

    def describe(self, count: int) -> str:
        return f"link of a chain or a cycle of objects, `{self.name}`"


def new_object(
    frame: Frame, cls: object, attributes: Mapping[str, Object], identity: int = NOT_AN_ARGUMENT
) -> Instance:
    fields = {name: _field(frame, cls, name, value) for name, value in attributes.items()}
    return new_instance(frame, cls, fields, identity)


def store_attribute(frame: Frame, instance: Instance, name: str, value: Object) -> None:
    store_field(frame, instance, name, _field(frame, instance.kind.cls, name, value))


def load_attribute(frame: Frame, instance: Instance, name: str) -> Object:
    field = load_field(frame, instance, name)
    if isinstance(field, Maybe) and isinstance(getattr(field.content, "sort", None), LinkSort):
        return choose(
            frame, field.assigned, lambda: _followed(frame, field.content), lambda: UNBOUND
        )
    return _followed(frame, field)


def _field(frame: Frame, cls: object, name: str, value: Object) -> Object:
    value = storable(frame, value)
    if (cls, name) not in frame.session.layouts.linked:
        return value
    targets = _targets(frame, link := LinkSort(cls, name))
    position = Number(size_of(frame, targets))
    frame.functions.inline(
        frame, frame.closure_of(cast(FunctionType, List._append)), [targets, value], True
    )
    return Compound(link, (position,))


def _followed(frame: Frame, field: Object) -> Object:
    if not (isinstance(field, Compound) and isinstance(field.sort, LinkSort)):
        return field
    return item_at(frame, _targets(frame, field.sort), "_items", ir_values(field)[0])


def _targets(frame: Frame, link: LinkSort) -> Instance:
    """The entry makes it, so Python has nothing to pass."""
    targets = captured_value(frame, frame.session.environment.capture(link, lambda: None))
    assert isinstance(targets, Instance)
    return targets
