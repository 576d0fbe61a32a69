"""Loops over containers and views of dicts, and searches them with `in`."""

from collections import OrderedDict
from collections.abc import Sequence
from enum import EnumMeta
from functools import partial

from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.operations import Items, contains, items_of, truth
from retrograd.frontend.core.values import (
    Compound,
    Instance,
    Maybe,
    NdArray,
    Object,
    tuple_of,
)
from retrograd.frontend.objects.columns import (
    item_at,
    size_of,
)
from retrograd.frontend.objects.instances import current, load_field
from retrograd.frontend.objects.strings import known
from retrograd.frontend.python.attributes import AttributesSort, call_special
from retrograd.frontend.python.calls import call
from retrograd.frontend.python.containers.holding import (
    as_whole,
    name_in,
    owner_of_fields,
    pairs_of,
)
from retrograd.ir.nodes import FALSE, TRUE, Const, Value
from retrograd.library.python import iteration
from retrograd.library.registry import emits
from retrograd.trees.kinds import Static
from retrograd.trees.packing import content_columns, has_columns
from retrograd.trees.sorts import (
    SetSort,
    ViewSort,
)

_VIEWED_COLUMNS = {"keys": ("_keys",), "values": ("_values",), "items": ("_keys", "_values")}


@contains.register(Instance, Static, AttributesSort)
def _in_object(frame: Frame, container: Object, item: Object) -> Value:
    if found := call_special(frame, "__contains__", container, item):
        return truth(frame, found)
    if isinstance(text := known(container), str) and isinstance(part := known(item), str):
        return TRUE if part in text else FALSE
    if (owner := owner_of_fields(container)) is None:
        return contains.default(frame, container, item)
    if (name := name_in(item)) is None:
        return contains(frame, as_whole(frame, container), item)
    if name not in current(frame, owner).kind.names:
        return FALSE
    field = load_field(frame, owner, name)
    return field.assigned if isinstance(field, Maybe) else TRUE


@contains.register(NdArray)
def _in_array(frame: Frame, array: NdArray, item: Object) -> Value:
    if array.type.rank != 1:
        return contains.default(frame, array, item)
    return truth(frame, call(frame, Static(iteration.count_of), [array, item]))


def _view(method: str, frame: Frame, entries: Object, /) -> Object:
    return Compound(ViewSort(method), (entries,))


for _name in _VIEWED_COLUMNS:
    emits(getattr(dict, _name), getattr(OrderedDict, _name))(partial(_view, _name))


@items_of.register(ViewSort)
def _viewed(frame: Frame, view: Compound) -> Items:
    assert isinstance(view.sort, ViewSort)
    entries, method = as_whole(frame, view.items[0]), view.sort.method
    if isinstance(entries, Instance):
        return _in_columns(frame, entries, _VIEWED_COLUMNS[method])
    pairs = pairs_of(frame, entries)
    rows = (tuple_of(pair) if method == "items" else pair[method == "values"] for pair in pairs)
    return items_of(frame, tuple_of(rows))


@contains.register(ViewSort)
def _in_view(frame: Frame, view: Compound, item: Object) -> Value:
    if view.sort == ViewSort("keys"):
        return contains(frame, view.items[0], item)
    return truth(frame, call(frame, Static(iteration.count_of), [view, item]))


@truth.register(ViewSort)
def _views_any(frame: Frame, view: Compound) -> Value:
    return truth(frame, call(frame, Static(len), [view]))


@items_of.register(Instance, Static, AttributesSort)
def _of_object(frame: Frame, value: Object) -> Items:
    if owner_of_fields(value):
        return items_of(frame, as_whole(frame, value))
    if isinstance(value, Instance) and has_columns(value.kind):
        return _in_columns(frame, value, content_columns(value.kind)[:1])
    if isinstance(value, Static) and isinstance(value.object, str | EnumMeta):
        return items_of(frame, tuple_of(map(Static, value.object)))
    return items_of.default(frame, value)


def _in_columns(frame: Frame, container: Instance, columns: Sequence[str]) -> Items:
    def item(position: Value) -> Object:
        row = [item_at(frame, container, column, position) for column in columns]
        return tuple_of(row) if len(row) > 1 else row[0]

    size = size_of(frame, container)
    return Items(size, item, growing=() if isinstance(size, Const) else (container,))


@items_of.register(SetSort)
def _members(frame: Frame, members: Compound) -> Items:
    return items_of(frame, tuple_of(members.items))


@contains.register(SetSort)
def _is_member(frame: Frame, members: Compound, item: Object) -> Value:
    return contains(frame, tuple_of(members.items), item)


@truth.register(SetSort)
def _has_members(frame: Frame, members: Compound) -> Value:
    return TRUE if members.items else FALSE
