"""Makes lists, dicts and sets, and chooses how each is held. See Note [Containers]."""

import ast
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Sequence
from enum import EnumMeta
from functools import partial
from types import FunctionType
from typing import Any

from retrograd.frontend.core.branches import choose
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.layouts import Promotable
from retrograd.frontend.core.operations import Items, contains, get_item, items_of, set_item, truth
from retrograd.frontend.core.values import (
    Compound,
    Instance,
    Maybe,
    NdArray,
    Object,
    class_of,
    has_sort,
    is_sequence,
    literal,
    python_constant,
    tuple_of,
    what,
)
from retrograd.frontend.objects.closures import storable
from retrograd.frontend.objects.columns import (
    filled_list,
    item_at,
    new_container,
    require_key,
    size_of,
)
from retrograd.frontend.objects.dicts import keys_of
from retrograd.frontend.objects.exports import LONGEST_HELD
from retrograd.frontend.objects.instances import current, load_field, new_instance
from retrograd.frontend.objects.links import load_attribute, store_attribute
from retrograd.frontend.objects.strings import known
from retrograd.frontend.objects.unions import distribute
from retrograd.frontend.python.attributes import AttributesSort, call_special, get_attribute
from retrograd.frontend.python.calls import call, call_function
from retrograd.ir.nodes import FALSE, TRUE, Const, Value
from retrograd.language.errors import Unsupported
from retrograd.library.python import containers, iteration
from retrograd.library.registry import emits
from retrograd.trees.kinds import NONE, Static
from retrograd.trees.limits import require_modest_value
from retrograd.trees.packing import content_columns, has_columns
from retrograd.trees.sorts import (
    SITE,
    CollectionSort,
    DictSort,
    ListSort,
    SetSort,
    Sort,
    ViewSort,
    is_key,
)

_EMPTY = tuple_of(())
_DICTS: dict[type, type[containers.Dict]] = {
    defaultdict: containers.DefaultDict,
    OrderedDict: containers.OrderedDict,
    Counter: containers.Counter,
}
_HASHED = " hashed"  # after a dict's origin: its keys are not all strings that are known
_UNEVEN = "the `__dict__` of an object is used whole before all its attributes are assigned"
_VIEWED_COLUMNS = {"keys": ("_keys",), "values": ("_values",), "items": ("_keys", "_values")}
Pairs = Sequence[tuple[Object, Object]]


# Lists


def list_origin(frame: Frame) -> str:
    return f"list {frame.site}"


def numbers_origin(numbers: NdArray) -> str:
    """Arguments that are lists of numbers share an origin, with all those of the same type."""
    return f"argument {numbers.element} {numbers.type.rank}"


def make_list(frame: Frame, items: Sequence[Object], origin: str = "") -> Object:
    if (origin := origin or list_origin(frame)) in frame.session.layouts.promoted:
        return filled_list(frame, origin, items)
    return Compound(ListSort(origin), tuple(items))


def with_origin(frame: Frame, sort: Sort, items: Sequence[Object], origin: str) -> Object:
    """One of the caller's containers, held in the way that its uses need."""
    if isinstance(sort, ListSort):
        return make_list(frame, items, origin)
    if isinstance(sort, SetSort):
        if origin in frame.session.layouts.promoted:
            return _filled(frame, containers.Set, origin, tuple_of(items))
        return Compound(SetSort(sort.cls, origin), tuple(items))
    if isinstance(sort, CollectionSort) and sort.cls is deque:
        return _filled(
            frame, containers.Deque, origin, tuple_of(items), maxlen=literal(sort.setting)
        )
    pairs = [*zip(keys_of(Compound(sort, ())), items, strict=True)]
    if not isinstance(sort, CollectionSort):
        return make_dict(frame, pairs, origin)
    settings = {"default_factory": Static(sort.setting)} if sort.cls is defaultdict else {}
    return _filled(frame, _DICTS[sort.cls], origin, tuple_of(map(tuple_of, pairs)), **settings)


def as_next_attempt(frame: Frame, value: Object) -> Object:
    """A container that this attempt has promoted, as the next will hold it.

    So a stale attempt gets past its reads, and finds what would otherwise take more attempts.
    """
    layouts = frame.session.layouts
    is_held = layouts.stale and has_sort(value, ListSort | DictSort)
    if is_held and (origin := value.sort.origin) in layouts.promoted:  # type: ignore[union-attr]
        return with_origin(frame, value.sort, value.items, origin)  # type: ignore[union-attr]
    return value


def _filled(
    frame: Frame, cls: type[containers.Container], site: str, contents: Object, **fields: Object
) -> Instance:
    made = new_container(frame, cls, site, **fields)
    fill: Any = (
        iteration.update if issubclass(cls, containers.Dict) else getattr(cls, "extend", None)
    )
    call(frame, Static(fill or containers.Set.update), [made, contents])
    return made


def changeable(frame: Frame, container: Object) -> Instance:
    """A list, a dict or a set as a container with columns, which it will be in the next attempt."""
    if isinstance(container, Instance) and has_columns(container.kind):
        return container
    if class_of(container) is frozenset:
        return _filled(frame, containers.Set, frame.site, container)
    if _is_entries(container):
        origin = container.kind.fields[SITE].object  # type: ignore[union-attr]
    else:
        origin = _promoted_origin(frame, container)
    if has_sort(container, ListSort):
        return filled_list(frame, origin, container.items)
    if has_sort(container, SetSort):
        return _filled(frame, containers.Set, origin, container)
    if isinstance(container, NdArray):
        return growing_copy(frame, container, origin)
    frame.session.layouts.promote(origin + _HASHED)
    return _hashed(frame, origin, _pairs(frame, container))


def growing_copy(frame: Frame, iterable: Object, origin: str) -> Instance:
    return _filled(frame, containers.List, origin, iterable)


def _promoted_origin(frame: Frame, container: Object) -> Any:
    layouts = frame.session.layouts
    origin = getattr(container.sort, "origin", None) if isinstance(container, Compound) else None
    origin = numbers_origin(container) if isinstance(container, NdArray) else origin
    if not (layouts.promote(origin) and layouts.stale):
        name = class_of(container).__name__
        raise frame.refusal(
            f"{what(container)} cannot be changed here",
            f"change a copy, made by {name}(...), and return or assign that",
        )
    return origin


def _changing_method(
    name: str, frame: Frame, owner: Object, /, *args: Object, **named: Object
) -> Object:
    return call(frame, get_attribute(frame, changeable(frame, owner), name), [*args], named)


for _name in ("append", "extend", "insert", "pop", "remove", "clear", "reverse", "sort"):
    emits(vars(list)[_name])(partial(_changing_method, _name))
for _name in ("pop", "popitem", "clear"):
    emits(vars(dict)[_name])(partial(_changing_method, _name))
for _name in filter(vars(set).__contains__, [*vars(containers.Set), "clear"]):
    if not _name.startswith("_"):
        emits(vars(set)[_name])(partial(_changing_method, _name))


@set_item.register(ListSort)
def _into_list(frame: Frame, items: Compound, key: Object, value: Object) -> None:
    call_special(frame, "__setitem__", changeable(frame, items), key, value)


def delete_item(frame: Frame, container: Object, key: Object) -> Object:
    if class_of(container) in (list, dict):
        container = changeable(frame, container)
    if call_special(frame, "__delitem__", container, key) is None:
        raise frame.refusal(f"the items of {what(container)} cannot be deleted", "use a list")
    return NONE


def is_list_or_tuple(value: Object) -> bool:
    return is_sequence(value) or class_of(value) is list


def on_sequences(frame: Frame, op: ast.operator, left: Object, right: Object) -> Object:
    """`+` and `*`."""
    sequence, other = (left, right) if is_list_or_tuple(left) else (right, left)
    is_list = class_of(sequence) is list
    make = partial(make_list, frame) if is_list else tuple_of
    if isinstance(op, ast.Add) and is_list_or_tuple(other) and (class_of(other) is list) == is_list:
        if is_sequence(sequence) and is_sequence(other):
            return make(sequence.items + other.items)
        return call(frame, Static(iteration.joined), [left, right])
    if isinstance(op, ast.Mult):
        count = python_constant(other)
        if (
            is_sequence(sequence)
            and isinstance(count, int)
            and (count <= LONGEST_HELD or not is_list)
        ):
            require_modest_value(sequence.size * count)
            return make(sequence.items * count)
        if is_list:
            return call(frame, Static(iteration.repeated), [sequence, other])
    raise frame.refusal(
        "tuples can only be joined with +, or repeated a constant number of times",
        "use a list, or an array for arithmetic",
    )


# Dicts


def make_dict(frame: Frame, pairs: Pairs, origin: str = "") -> Object:
    origin, promoted = origin or f"dict {frame.site}", frame.session.layouts.promoted
    keys = [known(key) for key, _ in pairs]
    if origin + _HASHED in promoted or not all(map(is_key, keys)):
        return _hashed(frame, origin, pairs)
    entries = {key: value for key, (_, value) in zip(keys, pairs, strict=True)}
    held = Compound(DictSort(tuple(entries), origin), tuple(entries.values()))
    return _with_fields(frame, origin, held) if origin in promoted else held


def _with_fields(frame: Frame, origin: str, entries: Compound) -> Instance:
    names = entries.sort.labels
    if not all(isinstance(name, str) for name in names):
        return _hashed(frame, origin, _pairs(frame, entries))
    fields = {name: storable(frame, item) for name, item in zip(names, entries.items, strict=True)}
    return new_instance(frame, containers.Entries, {SITE: Static(origin), **fields})


def _hashed(frame: Frame, origin: str, pairs: Pairs) -> Instance:
    made = new_container(frame, containers.Dict, origin)
    for key, value in pairs:
        call_special(frame, "__setitem__", made, key, value)
    return made


def _shared_method(method: FunctionType, frame: Frame, /, *args: Object) -> Object:
    return call_function(frame, method, [*args], {})


for _method in (getattr(containers.Dict, name) for name in containers.CALLED):
    emits(_method)(partial(_shared_method, _method))


def _is_entries(value: Object) -> bool:
    return isinstance(value, Instance) and value.kind.cls is containers.Entries


def _owner_of_fields(value: Object) -> Instance | None:
    """The instance whose fields are the entries of this dict, if they are."""
    owner = value.items[0] if has_sort(value, AttributesSort) else value
    return (
        owner
        if isinstance(owner, Instance) and (owner is not value or _is_entries(owner))
        else None
    )


def _pairs(frame: Frame, entries: Object) -> Pairs:
    if has_sort(entries, AttributesSort):
        entries = as_whole(frame, entries)
    if isinstance(entries, Compound):
        return list(zip(keys_of(entries), entries.items, strict=True))
    assert isinstance(entries, Instance)
    names = [name for name in current(frame, entries).kind.names if name != SITE]
    fields = (load_field(frame, entries, name) for name in names)
    values = (field.content if isinstance(field, Maybe) else field for field in fields)
    return list(zip(map(Static, names), values, strict=True))


def as_whole(frame: Frame, entries: Object) -> Object:
    """A dict in a form that can be looped over: with constant keys, or else with columns."""
    if (owner := _owner_of_fields(entries)) is None:
        return entries
    names = tuple(name for name in current(frame, owner).kind.names if name != SITE)
    values = tuple(load_attribute(frame, owner, name) for name in names)
    if owner is entries and any(isinstance(value, Maybe) for value in values):
        return changeable(frame, entries)
    for value in values:
        if isinstance(value, Maybe):  # as every attribute is that `__init__` assigns
            frame.b.check(value.assigned, Unsupported, _UNEVEN)
    values = tuple(value.content if isinstance(value, Maybe) else value for value in values)
    return Compound(DictSort(names), values)


def _name_in(key: Object) -> str | None:
    return key.object if isinstance(key, Static) and isinstance(key.object, str) else None


@set_item.register(DictSort)
def _into_dict(frame: Frame, entries: Compound, key: Object, value: Object) -> None:
    require_key(frame, key)
    promoted = _with_fields(frame, _promoted_origin(frame, entries), entries)
    if call_special(frame, "__setitem__", promoted, key, value) is None:
        set_item(frame, promoted, key, value)


@set_item.register(Instance, AttributesSort)
def _into_fields(frame: Frame, entries: Object, key: Object, value: Object) -> None:
    if (owner := _owner_of_fields(entries)) is None:
        set_item.default(frame, entries, key, value)
    elif (name := _name_in(key)) is not None:
        store_attribute(frame, owner, name, value)
    else:
        require_key(frame, key)
        call_special(frame, "__setitem__", changeable(frame, entries), key, value)


@get_item.register(Instance, AttributesSort)
def _from_fields(frame: Frame, entries: Object, key: Object) -> Object:
    if (owner := _owner_of_fields(entries)) is None:
        return get_item.default(frame, entries, key)
    if (name := _name_in(key)) is None:
        whole = as_whole(frame, entries)
        return call_special(frame, "__getitem__", whole, key) or get_item(frame, whole, key)
    if name not in current(frame, owner).kind.names:
        frame.fail(KeyError, name)
    return frame.content(load_attribute(frame, owner, name), name, KeyError)


@contains.register(Instance, Static, AttributesSort)
def _in_object(frame: Frame, container: Object, item: Object) -> Value:
    if found := call_special(frame, "__contains__", container, item):
        return truth(frame, found)
    if isinstance(text := known(container), str) and isinstance(part := known(item), str):
        return TRUE if part in text else FALSE
    if (owner := _owner_of_fields(container)) is None:
        return contains.default(frame, container, item)
    if (name := _name_in(item)) is None:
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


@emits(dict.get)
def _get(frame: Frame, entries: Object, key: Object, default: Object = NONE, /) -> Object:
    def get(key: Object) -> Object:
        found = contains(frame, entries, key)
        return choose(frame, found, lambda: get_item(frame, entries, key), lambda: default)

    return distribute(frame, get, key)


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
    pairs = _pairs(frame, entries)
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
    if _owner_of_fields(value):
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


# The others


@emits(set)
def make_set(frame: Frame, iterable: Object = _EMPTY, /) -> Object:
    return _filled(frame, containers.Set, frame.site, iterable)


@items_of.register(SetSort)
def _members(frame: Frame, members: Compound) -> Items:
    return items_of(frame, tuple_of(members.items))


@contains.register(SetSort)
def _is_member(frame: Frame, members: Compound, item: Object) -> Value:
    return contains(frame, tuple_of(members.items), item)


@truth.register(SetSort)
def _has_members(frame: Frame, members: Compound) -> Value:
    return TRUE if members.items else FALSE


@emits(deque)
def _make_deque(frame: Frame, iterable: Object = _EMPTY, maxlen: Object = NONE) -> Object:
    return _filled(frame, containers.Deque, frame.site, iterable, maxlen=maxlen)


@emits(defaultdict)
def _make_default_dict(frame: Frame, factory: Object = NONE, entries: Object = _EMPTY, /) -> Object:
    factory = storable(frame, factory)
    return _filled(frame, containers.DefaultDict, frame.site, entries, default_factory=factory)


@emits(OrderedDict)
def _make_ordered_dict(frame: Frame, entries: Object = _EMPTY, /) -> Object:
    return _filled(frame, containers.OrderedDict, frame.site, entries)


@emits(Counter)
def _make_counter(frame: Frame, counted: Object = _EMPTY, /) -> Object:
    made = new_container(frame, containers.Counter, frame.site)
    call(frame, Static(containers.Counter.update), [made, counted])
    return made


def allow_any_length(frame: Frame, message: str) -> None:
    """A tuple has a length of run time only if no constant or unrolling can give it a fixed one."""
    if (origin := f"tuple {frame.site}") not in frame.session.layouts.promoted:
        raise Promotable(message, frame.b.at, hint="use a list or an array").lifted_by(origin)


def tuple_of_any_length(frame: Frame, iterable: Object) -> Object:
    made = new_container(frame, containers.Tuple, frame.site)
    call(frame, Static(iteration.fill), [made, iterable])
    return made
