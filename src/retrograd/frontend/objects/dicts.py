"""Dicts whose keys are known when compiling, while nothing changes them."""

from collections.abc import Sequence
from typing import Any

from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.operations import Items, contains, get_item, items_of, truth
from retrograd.frontend.core.values import Compound, Object, literal, tuple_of
from retrograd.frontend.objects.comparisons import relate
from retrograd.frontend.objects.strings import known
from retrograd.frontend.objects.tuples import pick_item
from retrograd.frontend.objects.unions import distribute
from retrograd.ir import ops
from retrograd.ir.nodes import FALSE, Value, const
from retrograd.ir.types import BOOL
from retrograd.trees.sorts import MISSING, DictSort


def keys_of(entries: Compound) -> Sequence[Object]:
    def constant(key: Any) -> Object:
        return tuple_of(map(constant, key)) if isinstance(key, tuple) else literal(key)

    return [constant(key) for key in entries.sort.labels]


def _position(frame: Frame, entries: Compound, key: Object) -> Value:
    """Where the key is, or -1."""
    labels = entries.sort.labels
    if (fixed := known(key)) is not MISSING:
        return const(labels.index(fixed) if fixed in labels else -1)
    found: Value = const(-1)
    for position, each in enumerate(keys_of(entries)):
        found = frame.b.emit(ops.SELECT, relate(frame, ops.EQ, key, each).value, position, found)
    return found


@get_item.register(DictSort)
def _item(frame: Frame, entries: Compound, key: Object) -> Object:
    def item(key: Object) -> Object:
        position = _position(frame, entries, key)
        if (is_there := frame.b.emit(ops.LE, 0, position)) is FALSE:
            frame.fail(KeyError, str(known(key)))
        frame.b.check(is_there, KeyError, "the key is not in the dict")
        return pick_item(frame, entries.items, position)

    return distribute(frame, item, key)


@items_of.register(DictSort)
def _items(frame: Frame, entries: Compound) -> Items:
    return items_of(frame, tuple_of(keys_of(entries)))


@truth.register(DictSort)
def _is_filled(frame: Frame, entries: Compound) -> Value:
    return const(bool(entries.items), BOOL)


@contains.register(DictSort)
def _contains(frame: Frame, entries: Compound, key: Object) -> Value:
    return frame.b.emit(ops.LE, 0, _position(frame, entries, key))
