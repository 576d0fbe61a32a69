"""Makes lists and dicts, held as their items or in columns, and changes the one into the other.

v = [a, b]            held as its items: a tuple of IR values
v.append(c)           `changeable` promotes its origin, and the next attempt gives it columns
"""

from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Sequence
from typing import Any

from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.values import (
    Compound,
    Instance,
    Maybe,
    NdArray,
    Object,
    class_of,
    has_sort,
    literal,
    tuple_of,
    what,
)
from retrograd.frontend.objects.closures import storable
from retrograd.frontend.objects.columns import (
    filled_list,
    new_container,
)
from retrograd.frontend.objects.dicts import keys_of
from retrograd.frontend.objects.instances import current, load_field, new_instance
from retrograd.frontend.objects.links import load_attribute
from retrograd.frontend.objects.strings import known
from retrograd.frontend.python.attributes import AttributesSort, call_special
from retrograd.frontend.python.calls import call
from retrograd.language.errors import Unsupported
from retrograd.library.python import containers, iteration
from retrograd.trees.kinds import Static
from retrograd.trees.packing import has_columns
from retrograd.trees.sorts import (
    SITE,
    CollectionSort,
    DictSort,
    ListSort,
    SetSort,
    Sort,
    is_key,
)

_DICTS: dict[type, type[containers.Dict]] = {
    defaultdict: containers.DefaultDict,
    OrderedDict: containers.OrderedDict,
    Counter: containers.Counter,
}
_HASHED = " hashed"  # after a dict's origin: its keys are not all strings that are known
_UNEVEN = "the `__dict__` of an object is used whole before all its attributes are assigned"
Pairs = Sequence[tuple[Object, Object]]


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
            return filled(frame, containers.Set, origin, tuple_of(items))
        return Compound(SetSort(sort.cls, origin), tuple(items))
    if isinstance(sort, CollectionSort) and sort.cls is deque:
        return filled(
            frame, containers.Deque, origin, tuple_of(items), maxlen=literal(sort.setting)
        )
    pairs = [*zip(keys_of(Compound(sort, ())), items, strict=True)]
    if not isinstance(sort, CollectionSort):
        return make_dict(frame, pairs, origin)
    settings = {"default_factory": Static(sort.setting)} if sort.cls is defaultdict else {}
    return filled(frame, _DICTS[sort.cls], origin, tuple_of(map(tuple_of, pairs)), **settings)


def as_next_attempt(frame: Frame, value: Object) -> Object:
    """A container that this attempt has promoted, as the next will hold it.

    So a stale attempt gets past its reads, and finds what would otherwise take more attempts.
    """
    layouts = frame.session.layouts
    is_held = layouts.stale and has_sort(value, ListSort | DictSort)
    if is_held and (origin := value.sort.origin) in layouts.promoted:  # type: ignore[union-attr]
        return with_origin(frame, value.sort, value.items, origin)  # type: ignore[union-attr]
    return value


def filled(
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
        return filled(frame, containers.Set, frame.site, container)
    if _is_entries(container):
        origin = container.kind.fields[SITE].object  # type: ignore[union-attr]
    else:
        origin = promoted_origin(frame, container)
    if has_sort(container, ListSort):
        return filled_list(frame, origin, container.items)
    if has_sort(container, SetSort):
        return filled(frame, containers.Set, origin, container)
    if isinstance(container, NdArray):
        return growing_copy(frame, container, origin)
    frame.session.layouts.promote(origin + _HASHED)
    return _hashed(frame, origin, pairs_of(frame, container))


def growing_copy(frame: Frame, iterable: Object, origin: str) -> Instance:
    return filled(frame, containers.List, origin, iterable)


def promoted_origin(frame: Frame, container: Object) -> Any:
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


def make_dict(frame: Frame, pairs: Pairs, origin: str = "") -> Object:
    origin, promoted = origin or f"dict {frame.site}", frame.session.layouts.promoted
    keys = [known(key) for key, _ in pairs]
    if origin + _HASHED in promoted or not all(map(is_key, keys)):
        return _hashed(frame, origin, pairs)
    entries = {key: value for key, (_, value) in zip(keys, pairs, strict=True)}
    held = Compound(DictSort(tuple(entries), origin), tuple(entries.values()))
    return with_fields(frame, origin, held) if origin in promoted else held


def with_fields(frame: Frame, origin: str, entries: Compound) -> Instance:
    names = entries.sort.labels
    if not all(isinstance(name, str) for name in names):
        return _hashed(frame, origin, pairs_of(frame, entries))
    fields = {name: storable(frame, item) for name, item in zip(names, entries.items, strict=True)}
    return new_instance(frame, containers.Entries, {SITE: Static(origin), **fields})


def _hashed(frame: Frame, origin: str, pairs: Pairs) -> Instance:
    made = new_container(frame, containers.Dict, origin)
    for key, value in pairs:
        call_special(frame, "__setitem__", made, key, value)
    return made


def _is_entries(value: Object) -> bool:
    return isinstance(value, Instance) and value.kind.cls is containers.Entries


def owner_of_fields(value: Object) -> Instance | None:
    """The instance whose fields are the entries of this dict, if they are."""
    owner = value.items[0] if has_sort(value, AttributesSort) else value
    return (
        owner
        if isinstance(owner, Instance) and (owner is not value or _is_entries(owner))
        else None
    )


def pairs_of(frame: Frame, entries: Object) -> Pairs:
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
    if (owner := owner_of_fields(entries)) is None:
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


def name_in(key: Object) -> str | None:
    return key.object if isinstance(key, Static) and isinstance(key.object, str) else None
