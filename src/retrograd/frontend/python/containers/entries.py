"""Reads and assigns the entries of a dict, or of an instance whose fields stand for them."""

from retrograd.frontend.core.branches import choose
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.operations import contains, get_item, set_item
from retrograd.frontend.core.values import (
    Compound,
    Instance,
    Object,
)
from retrograd.frontend.objects.columns import (
    require_key,
)
from retrograd.frontend.objects.instances import current
from retrograd.frontend.objects.links import load_attribute, store_attribute
from retrograd.frontend.objects.unions import distribute
from retrograd.frontend.python.attributes import AttributesSort, call_special
from retrograd.frontend.python.containers.holding import (
    as_whole,
    changeable,
    name_in,
    owner_of_fields,
    promoted_origin,
    with_fields,
)
from retrograd.library.registry import emits
from retrograd.trees.kinds import NONE
from retrograd.trees.sorts import (
    DictSort,
)


@set_item.register(DictSort)
def _into_dict(frame: Frame, entries: Compound, key: Object, value: Object) -> None:
    require_key(frame, key)
    promoted = with_fields(frame, promoted_origin(frame, entries), entries)
    if call_special(frame, "__setitem__", promoted, key, value) is None:
        set_item(frame, promoted, key, value)


@set_item.register(Instance, AttributesSort)
def _into_fields(frame: Frame, entries: Object, key: Object, value: Object) -> None:
    if (owner := owner_of_fields(entries)) is None:
        set_item.default(frame, entries, key, value)
    elif (name := name_in(key)) is not None:
        store_attribute(frame, owner, name, value)
    else:
        require_key(frame, key)
        call_special(frame, "__setitem__", changeable(frame, entries), key, value)


@get_item.register(Instance, AttributesSort)
def _from_fields(frame: Frame, entries: Object, key: Object) -> Object:
    if (owner := owner_of_fields(entries)) is None:
        return get_item.default(frame, entries, key)
    if (name := name_in(key)) is None:
        whole = as_whole(frame, entries)
        return call_special(frame, "__getitem__", whole, key) or get_item(frame, whole, key)
    if name not in current(frame, owner).kind.names:
        frame.fail(KeyError, name)
    return frame.content(load_attribute(frame, owner, name), name, KeyError)


@emits(dict.get)
def _get(frame: Frame, entries: Object, key: Object, default: Object = NONE, /) -> Object:
    def get(key: Object) -> Object:
        found = contains(frame, entries, key)
        return choose(frame, found, lambda: get_item(frame, entries, key), lambda: default)

    return distribute(frame, get, key)
