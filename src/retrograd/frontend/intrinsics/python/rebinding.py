"""Changes a copy of a container, where that keeps its contents known. See Note [Rebinding]."""

from typing import Any

from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.values import (
    Compound,
    Number,
    Object,
    entries_of,
    has_sort,
    is_sequence,
    python_constant,
    tuple_of,
)
from retrograd.frontend.objects.strings import known
from retrograd.frontend.python.attributes import get_attribute
from retrograd.frontend.python.calls import call
from retrograd.frontend.python.containers import delete_item
from retrograd.frontend.python.operators import store_item
from retrograd.ir.types import is_float
from retrograd.library.python import rebinding
from retrograd.library.registry import emits
from retrograd.trees.kinds import NONE, Static
from retrograd.trees.sorts import MISSING, DictSort, ListSort, SliceSort


@emits(rebinding.changed)
def _changed(frame: Frame, method: Static, args: Object, named: Object, owner: Object) -> Object:
    name, given, keywords = method.object, [*(args.children or ())], entries_of(named) or {}
    if has_sort(owner, DictSort) and _keeps_keys_known(name, given):
        return call(frame, Static(rebinding.OF_DICTS[name]), [owner, *given], keywords)
    if has_sort(owner, ListSort) and not keywords and (both := _on_copy(name, owner, given)):
        return both
    if name == "assign":
        result = store_item(frame, owner, given[1], given[0])
    elif name == "delete":
        result = delete_item(frame, owner, given[0])
    else:
        result = call(frame, get_attribute(frame, owner, name), given, keywords)
    return tuple_of([result, owner])


def _keeps_keys_known(name: str, args: list[Object]) -> bool:
    if name == "update":
        return all(has_sort(each, DictSort) for each in args)
    keys = args[1:] if name == "assign" else args[:1]
    return name in rebinding.OF_DICTS and known(tuple_of(keys)) is not MISSING


def _on_copy(name: str, owner: Compound, args: list[Object]) -> Object | None:
    """The result and the new list, if it is one of indices and the change cannot fail."""
    items: list[Any] = [*owner.items]
    result: Object = NONE
    match name, args, [*map(python_constant, args)]:
        case "append", [item], _:
            items.append(item)
        case "extend", [more], _ if is_sequence(more):
            items += more.items
        case "insert", [_, item], [int(position), _]:
            items.insert(position, item)
        case "assign", [item, _], [_, int(position)] if -len(items) <= position < len(items):
            items[position] = item
        case "pop" | "delete", [_], [int(position)] if -len(items) <= position < len(items):
            result = items.pop(position)
        case "pop", [], _ if items:
            result = items.pop()
        case "remove", [item], _ if (values := known(owner)) is not MISSING and known(
            item
        ) in values:
            del items[values.index(known(item))]
        case "reverse", [], _:
            items.reverse()
        case _:
            return None
    are_indices = all(map(_is_index, (*owner.items, *items)))
    return tuple_of([result, owner.rebuild(items)]) if are_indices else None


def _is_index(value: Object) -> bool:
    """Whether it could be part of a shape, a subscript or a list of axes or labels."""
    if isinstance(value, Number):
        return not is_float(value.type)
    return isinstance(value, Static) or has_sort(value, SliceSort)
