"""What compiled code can do with a value. Each sort of value registers its own way of doing it.

    @get_item.register(DictSort)
    def _(frame, entries, key): ...

A compound is found by the class of its sort, and any other value by its own class. A handler that
does not apply to its operands falls back on the operation's `default`, which refuses.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import singledispatch
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.values import Compound, Instance, Object, what
from retrograd.ir.nodes import Value

P = ParamSpec("P")
R = TypeVar("R")
Handler = TypeVar("Handler", bound=Callable[..., Any])


class Operation(Generic[P, R]):
    """A function of a frame, a value and more, which each sort of value may implement."""

    def __init__(self, default: Callable[Concatenate[Frame, Object, P], R]) -> None:
        self.default = default
        self._handlers = singledispatch(default)

    def register(self, *classes: type) -> Callable[[Handler], Handler]:
        def add(handler: Handler) -> Handler:
            for cls in classes:
                self._handlers.register(cls, handler)
            return handler

        return add

    def __call__(self, frame: Frame, value: Object, /, *args: P.args, **keywords: P.kwargs) -> R:
        handler = self._handlers.dispatch(
            type(value.sort if isinstance(value, Compound) else value)
        )
        return handler(frame, value, *args, **keywords)


@dataclass(frozen=True, slots=True)
class Items:
    """What a loop runs over. A negative count means no items."""

    count: Value
    item: Callable[[Value], Object]
    unroll: bool = False  # the items are better taken one by one, at constant positions
    growing: tuple[Instance, ...] = ()  # the containers whose sizes `count` has read
    finish: Callable[[], object] = tuple  # what to emit when the loop has ended
    differ: bool = False  # in their constants, so they are taken one by one if a loop cannot do


@Operation
def get_item(frame: Frame, container: Object, key: Object) -> Object:
    raise frame.refusal(
        f"{what(container)} cannot be indexed by {what(key)}",
        "index arrays and tuples by integers, and dicts by constant strings",
    )


@Operation
def set_item(frame: Frame, container: Object, key: Object, value: Object) -> None:
    raise frame.refusal(
        f"the items of {what(container)} cannot be assigned", "use a list or an array"
    )


@Operation
def items_of(frame: Frame, iterable: Object) -> Items:
    raise frame.refusal(
        f"{what(iterable)} cannot be looped over",
        "loop over a range, an array or a container, or over enumerate, zip or reversed of them",
    )


@Operation
def truth(frame: Frame, value: Object) -> Value:
    """What `bool` would say."""
    raise frame.refusal(f"{what(value)} cannot be used as a condition", "compare it explicitly")


@Operation
def contains(frame: Frame, container: Object, item: Object) -> Value:
    raise frame.refusal(
        f"`in` cannot search {what(container)} for {what(item)}", "write a loop or a comparison"
    )
