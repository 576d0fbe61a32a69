"""Dicts whose keys are strings that are known when compiling."""

from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.operations import Items, contains, get_item, items_of, truth
from retrograd.frontend.core.values import Compound, Object, dict_of, tuple_of
from retrograd.ir.nodes import Value, const
from retrograd.ir.types import BOOL
from retrograd.library.registry import emits
from retrograd.trees.kinds import NONE, Static
from retrograd.trees.sorts import DictSort


@emits(dict)
def _make(frame: Frame, /, **entries: Object) -> Object:
    return dict_of(entries)


@emits(dict.keys)
def _keys(frame: Frame, entries: Compound, /) -> Compound:
    return tuple_of(map(Static, entries.sort.labels))


@emits(dict.values)
def _values(frame: Frame, entries: Compound, /) -> Object:
    return tuple_of(entries.items)


@emits(dict.items)
def _pairs(frame: Frame, entries: Compound, /) -> Object:
    return tuple_of(map(tuple_of, zip(_keys(frame, entries).items, entries.items, strict=True)))


@emits(dict.get)
def _get(frame: Frame, entries: Compound, key: Object, default: Object = NONE, /) -> Object:
    if not isinstance(key, Static):
        return get_item.default(frame, entries, key)
    names = entries.sort.labels
    return entries.items[names.index(key.object)] if key.object in names else default


@get_item.register(DictSort)
def _item(frame: Frame, entries: Compound, key: Object) -> Object:
    if not (isinstance(key, Static) and isinstance(key.object, str)):
        return get_item.default(frame, entries, key)
    if key.object not in entries.sort.labels:
        frame.fail(KeyError, key.object)
    return _get(frame, entries, key)


@items_of.register(DictSort)
def _items(frame: Frame, entries: Compound) -> Items:
    return items_of(frame, _keys(frame, entries))


@truth.register(DictSort)
def _is_filled(frame: Frame, entries: Compound) -> Value:
    return const(bool(entries.items), BOOL)


@contains.register(DictSort)
def _contains(frame: Frame, entries: Compound, key: Object) -> Value:
    return contains(frame, _keys(frame, entries), key)
