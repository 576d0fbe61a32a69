"""The methods that change a container, which first make it `changeable`."""

from functools import partial
from types import FunctionType

from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.operations import set_item
from retrograd.frontend.core.values import (
    Compound,
    Object,
    class_of,
    what,
)
from retrograd.frontend.python.attributes import call_special, get_attribute
from retrograd.frontend.python.calls import call, call_function
from retrograd.frontend.python.containers.holding import changeable
from retrograd.library.python import containers
from retrograd.library.registry import emits
from retrograd.trees.kinds import NONE
from retrograd.trees.sorts import (
    ListSort,
)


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


def _shared_method(method: FunctionType, frame: Frame, /, *args: Object) -> Object:
    return call_function(frame, method, [*args], {})


for _method in (getattr(containers.Dict, name) for name in containers.CALLED):
    emits(_method)(partial(_shared_method, _method))
