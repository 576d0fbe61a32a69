"""`tqdm`: a live bar, which Python draws as compiled code tells it of each step."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.operations import Items, items_of
from retrograd.frontend.core.values import Compound, Number, Object
from retrograd.frontend.objects.iterators import length
from retrograd.frontend.python.actions import perform
from retrograd.frontend.python.calls import call, is_progress_bar
from retrograd.ir.nodes import Value
from retrograd.library.registry import emits
from retrograd.trees.kinds import NONE, Static
from retrograd.trees.sorts import Sort


class Bar:
    """The class of a bar in compiled code. Each method stands for the one of that name in tqdm."""


@dataclass(frozen=True)
class BarSort(Sort):
    """Its one item is what it loops over, or None."""

    opened: threading.local  # has the bar that this place in the code made last

    python_class = Bar


@emits(is_progress_bar)
def _open(frame: Frame, maker: Static, /, *args: Object, **keywords: Object) -> Object:
    make: Any = maker.object
    if make.__name__ == "write":
        perform(frame, args[0].object.write, args[1:], keywords)  # type: ignore[union-attr]
        return NONE
    if isinstance(make, type):
        iterable, rest = (args[0], args[1:]) if args else (keywords.pop("iterable", NONE), ())
    else:  # `trange`
        iterable, rest = call(frame, Static(range), [*args]), ()
        make = partial(lambda own, _, **options: own(options.pop("total"), **options), make)
    if iterable != NONE:
        keywords.setdefault("total", Number(length(frame, iterable)))
    opened = threading.local()
    perform(
        frame,
        lambda *given, **named: setattr(opened, "bar", make(None, *given, **named)),
        rest,
        keywords,
    )
    return Compound(BarSort(opened), (iterable,))


def _method(name: str, frame: Frame, bar: Compound, /, *args: Object, **keywords: Object) -> Object:
    sort = bar.sort
    assert isinstance(sort, BarSort)

    def act(*given: Any, **named: Any) -> None:
        getattr(sort.opened.bar, name)(*given, **named)

    perform(frame, act, args, keywords)
    return NONE


def _add_method(name: str, emit: Callable[..., Object]) -> None:
    def method() -> None: ...

    setattr(Bar, name, method)
    emits(method)(emit)


for _name in (
    "update",
    "close",
    "refresh",
    "write",
    "set_description",
    "set_postfix",
    "set_postfix_str",
):
    _add_method(_name, partial(_method, _name))
_add_method("__enter__", lambda frame, bar: bar)
_add_method("__exit__", lambda frame, bar, *_: _method("close", frame, bar))


@items_of.register(BarSort)
def _counted(frame: Frame, bar: Compound) -> Items:
    items = items_of(frame, bar.items[0])

    def item(position: Value) -> Object:
        _method("update", frame, bar)
        return items.item(position)

    return replace(items, item=item, finish=partial(_method, "close", frame, bar))
