"""Differentiated values, and the nodes that record how each was made.

There is no tape. A node knows its parents, and is numbered when it is made, so a sweep visits just
what a result depends on, latest first. An array is a window on a `Buffer`, whose contents are one
node at a time: a store makes the next. So views and aliases need no care of their own.

Adjoints pair with tangents as `Re(adjoint * tangent)`, so no rule of an analytic function
conjugates anything.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import count, repeat
from operator import is_
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from retrograd.interpreted import places
from retrograd.interpreted.places import NDArray, Place, Window
from retrograd.interpreted.runs import current, refusal

Pull: TypeAlias = Callable[..., Any]

next_number = count(0, -1).__next__  # descending, so that a heap gives the latest first
RESULT = object()  # among what a rule saves, its own result
_SHARED_SNAPSHOT = 2048  # elements, from which a constant that is met again is not copied again
_ELEMENTS_A_UNIT = 200
_NONES = repeat(None)
_work_on_arrays = 0


def work() -> int:
    """A clock that does not depend on the machine. A unit is one operation on numbers."""
    return _work_on_arrays - next_number()


def charge(units: int) -> None:
    global _work_on_arrays
    _work_on_arrays += units


class Node:
    """`pull(adjoint, *saved)` gives a contribution for each of the parents."""

    __slots__ = ("consumes", "dtype", "number_", "parents", "pull", "saved", "shape")

    def __init__(
        self,
        like: Any,
        parents: Sequence[Any] = (),
        pull: Pull | None = None,
        saved: Sequence[Any] = (),
        consumes: bool = False,
    ) -> None:
        """A node with no value to be `like` has several results, and a dict for its adjoint."""
        global _work_on_arrays
        _work_on_arrays += 8 if like is None or consumes else 8 + like.size // _ELEMENTS_A_UNIT
        self.number_, self.parents, self.pull, self.saved = next_number(), parents, pull, saved
        self.shape: Any = None if like is None else like.shape
        self.dtype: Any = None if like is None else like.dtype
        self.consumes = consumes  # it changes its adjoint, and hands it to its first parent


class Part(NamedTuple):
    """A contribution to some elements of an adjoint."""

    place: Place | int
    values: Any


class Held(NamedTuple):
    """An array as it was when a node saved it. With no node, it is that node's own result."""

    node: Node | None
    value: Any


class Active:
    """A differentiated value. `protocols` gives it its operators and methods.

    Each of its own attributes ends in an underscore. Code that no hook sees may try
    `getattr(x, "value", x)` or `x._value`, and must not get the number without its history.
    """

    __slots__ = ()
    value_: Any

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """The plain value's class, for `isinstance` and `match`. Ours is `type(self)`."""
        return type(self.value_)


class Scalar(Active):
    """A number, which is its own node: `rule_` applied to `x_` and `y_`, or to the items of `x_`.

    With no rule, it is the element `y_` of the node `x_`, or all of that node if `y_` is None.
    With no `x_` either, it is an input.
    """

    __slots__ = ("number_", "rule_", "value_", "x_", "y_")

    def __init__(self, value: Any, rule: Any = None, x: Any = None, y: Any = None) -> None:
        self.value_ = value
        self.rule_ = rule
        self.x_ = x
        self.y_ = y
        self.number_ = next_number()


class Buffer:
    """Contiguous memory whose contents are differentiated.

    A loop over elements touches only `cells`. Its stores become one node when an operation on
    whole arrays next needs them.
    """

    __slots__ = (
        "cells",
        "data",
        "difference",
        "dirty",
        "flat",
        "home",
        "node",
        "on_write",
        "shared",
        "version",
        "written",
    )

    def __init__(self, data: NDArray, node: Node | None, shared: bool) -> None:
        self.data, self.node = data, node
        self.flat: Any = None  # `data` on one axis, while a store may go straight to it
        self.difference: Any = None, None  # see `kinks`
        self.shared = shared  # a node holds `data`, so a store must first copy it
        self.written = False
        self.version = 0  # grows with the first store since `flat` was None
        self.cells: dict[int, Any] = {}  # numbers that were loaded or stored, by position
        self.dirty: dict[int, Any] = {}  # those stored since `node`
        self.home: NDArray | None = None  # the plain memory that it is once the run ends
        self.on_write: Callable[[], None] | None = None

    def writable(self) -> NDArray:
        if self.on_write:
            self.on_write()
        if self.shared:
            self.data = self.data.copy()
        self.shared, self.written, self.on_write = False, True, None
        self.flat, self.version = self.data.reshape(-1), self.version + 1
        return self.data

    def settled(self) -> Node | None:
        """The node of the present contents."""
        if self.dirty:
            stored, self.dirty = self.dirty, {}
            at = np.fromiter(stored, np.intp, len(stored))

            def pull(adjoint: Any) -> list[Any]:
                found = take(adjoint, at)
                put(adjoint, at, 0)
                return [adjoint, *(found if is_active(found) else found.tolist())]

            parents = [each if type(each) is Scalar else None for each in stored.values()]
            self.node = Node(self.data, [self.node, *parents], pull, consumes=True)
        return self.node


class Array(Active):
    """An ndarray: a window on a buffer, or with no window, all of it."""

    __slots__ = ("buffer_", "frame_", "handle_", "view_", "whole_", "window_")

    def __init__(
        self, buffer: Buffer, view: NDArray | None = None, window: Window | None = None
    ) -> None:
        self.buffer_, self.whole_ = buffer, buffer.data
        self.view_ = buffer.data if view is None else view
        self.window_ = None if view is None else window or Window.of(view, buffer.data)
        self.frame_ = self.window_ or places.whole_window(buffer.data.shape)
        self.handle_: NDArray | None = None  # the ndarray that it is once the run ends

    @property
    def value_(self) -> NDArray:
        if self.whole_ is not (data := self.buffer_.data):
            is_writeable = self.view_.flags.writeable
            self.whole_, self.view_ = data, self.window_.on(data) if self.window_ else data
            if self.window_ and not is_writeable:
                self.view_.flags.writeable = False
        return self.view_

    @property
    def place_(self) -> Place:
        window = self.frame_
        return window.positions() if self.window_ and window.may_repeat() else window


class ZeroSign(np.float64):
    """The `np.sign` of a differentiated zero, in a class that a product notices; see `kinks`."""


ACTIVE = frozenset({Scalar, Array})


def is_active(value: Any) -> bool:
    return type(value) in ACTIVE


def plain(value: Any) -> Any:
    """The present value, with no history. An array's is to be read at once, and never written."""
    return value.value_ if type(value) in ACTIVE else value


def constant(array: Any) -> Array:
    """A copy that differentiated values can be stored in."""
    return Array(Buffer(np.array(array, order="C"), None, False))


def node_of(value: Any) -> Any:
    if type(value) is not Array:
        return value if type(value) is Scalar else None
    node = value.buffer_.settled()
    if value.window_ is None or node is None:
        return node
    view, shape = value.value_, value.buffer_.data.shape
    if (
        view.size == value.buffer_.data.size
        and view.transpose(axes := places.outermost_first(view)).flags.c_contiguous
    ):
        return Node(view, (node,), lambda adjoint: (_reshaped(adjoint, axes, shape),))
    return _part_of(node, value.place_, view)


def underlying(value: Any) -> Any:
    """The node that `record` has just made for a value."""
    if type(value) is Scalar:
        return value.x_
    return value.buffer_.node.parents[0] if value.window_ else value.buffer_.node


def _reshaped(adjoint: Any, axes: Sequence[int], shape: tuple[int, ...]) -> Any:
    return np.reshape(np.transpose(adjoint, axes), shape)


def _part_of(node: Node | None, place: Place, like: NDArray) -> Node | None:
    return node and Node(like, (node,), lambda adjoint: (Part(place, adjoint),))


def made(node: Node | None, value: Any, shared: bool = True) -> Any:
    """The differentiated value that a node stands for."""
    if not isinstance(value, np.ndarray):
        return Scalar(value, None, node)
    if value.flags.c_contiguous and value.flags.writeable:
        return Array(Buffer(value, node, shared))
    # The layout is kept, since it decides which reshapes are views, and what the order "K" means.
    axes = places.outermost_first(value)
    if not (value.transpose(axes).flags.c_contiguous and value.flags.writeable):
        return made(node, np.array(value), False)
    data, back = value.transpose(axes), np.argsort(axes).tolist()
    turned = node and Node(data, (node,), lambda adjoint: (np.transpose(adjoint, back),))
    return Array(Buffer(data, turned, shared), value)


def _held(value: Any) -> Any:
    """The form in which a node keeps a value, so that later stores do not change it."""
    if type(value) is Array:
        buffer, view = value.buffer_, value.value_
        if buffer.written and view.size < buffer.data.size:
            view = view.copy()
        else:
            buffer.shared, buffer.flat = True, None
        return Held(node, view) if (node := node_of(value)) else view
    return snapshot(value) if type(value) is np.ndarray else value


def snapshot(array: NDArray) -> NDArray:
    if array.size < _SHARED_SNAPSHOT or (run := current.get()) is None:
        return array.copy()
    key = places.address(array), array.shape, array.strides, array.dtype
    known: NDArray | None = run.snapshots.get(key)
    if known is None or known.flat[0] != array.flat[0] or not (known == array).all():
        known = run.snapshots[key] = array.copy(order="K")
    return known


def record(value: Any, operands: Sequence[Any], pull: Pull, *saved: Any) -> Any:
    """`value`, which must be new memory, as a function of the operands.

    `pull(adjoint, *saved)` gives a contribution for each. It must compute with NumPy's functions
    alone, so that it can be recorded in its turn. A contribution is summed to its operand's shape.
    """
    parents = list(map(node_of, operands))
    if all(map(is_, parents, _NONES)):
        return value
    is_saved, kept = False, []
    for each in saved:
        is_saved = is_saved or each is RESULT
        kept.append(Held(None, value) if each is RESULT else None if each is None else _held(each))
    like = value if isinstance(value, np.ndarray) else np.asarray(value)
    if like.dtype.hasobject:
        raise refusal("a differentiated value meets an array of objects", "loop over its items")
    return made(Node(like, parents, pull, kept), value, is_saved)


def record_all(
    values: Sequence[Any], operands: Sequence[Any], pull: Pull, *saved: Any
) -> list[Any]:
    """As `record`, for several results. `pull` takes a dict of adjoints, by their positions."""
    hub = Node(None, [node_of(each) for each in operands], pull, [_held(each) for each in saved])

    def result(k: int, value: Any) -> Any:
        return made(Node(np.asarray(value), (hub,), lambda adjoint: ({k: adjoint},)), value)

    return [result(k, value) for k, value in enumerate(values)]


def linear(value: Any, operand: Any, transpose: Pull) -> Any:
    """`value`, as a linear function of one operand."""
    return record(value, (operand,), lambda adjoint: (transpose(adjoint),))


# These three act on a whole array, plain or differentiated, and are each other's transposes.


def take(whole: Any, place: Place) -> Any:
    if type(whole) is not Array:
        return places.take(whole, place)
    found = places.take(whole.buffer_.data, place)
    return made(_part_of(whole.buffer_.settled(), place, found), found, False)


def put(whole: Any, place: Place, values: Any) -> None:
    """Store values at a place, in which no position may repeat."""
    if type(whole) is not Array:
        return places.put(whole, place, values)

    def pull(adjoint: Any) -> tuple[Any, Any]:
        found = take(adjoint, place) if is_live else None
        put(adjoint, place, 0)
        return adjoint, found

    is_live = is_active(values)
    _change(whole.buffer_, places.put, place, values, pull)


def replace(whole: Array, values: Array) -> None:
    """`put` of every element, from an array of the same shape and dtype."""
    buffer, node = whole.buffer_, node_of(values)
    buffer.writable()[...] = values.value_
    buffer.node, buffer.cells, buffer.dirty = node, {}, {}


def add(whole: Any, place: Place, values: Any) -> None:
    if type(whole) is not Array:
        return places.add(whole, place, values)
    _change(whole.buffer_, places.add, place, values, lambda each: (each, take(each, place)))


def _change(buffer: Buffer, change: Pull, place: Place, values: Any, pull: Pull) -> None:
    parents, given = (buffer.settled(), node_of(values)), plain(values)
    change(buffer.writable(), place, given)
    buffer.cells = {}
    if parents[0] is not None or parents[1] is not None:
        buffer.node = Node(buffer.data, parents, pull, consumes=True)
