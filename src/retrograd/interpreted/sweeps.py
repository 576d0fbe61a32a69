"""The reverse sweep, which is the only one.

A sweep computes with NumPy's functions, so with differentiated seeds it is recorded like any other
code. Its result is linear in the seeds, and a sweep of that record is forward mode.
"""

import math
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from heapq import heappop, heappush
from itertools import count
from typing import Any

import numpy as np

from retrograd.interpreted import graph
from retrograd.interpreted.conversions import asarray
from retrograd.interpreted.elementwise import REALS, copy, for_infinity, is_complex
from retrograd.interpreted.graph import Array, Held, Node, Part, Scalar, constant, made, plain
from retrograd.interpreted.loads import element, set_element
from retrograd.interpreted.runs import watcher

_HUGE = 1e150


def sweep(
    outputs: Sequence[Any], seeds: Sequence[Any], inputs: Sequence[Any], deep: bool = False
) -> list[Any]:
    """The adjoints of the nodes `inputs`; None for zero. If `deep`, they are differentiated
    functions of all that the outputs were, and not of the seeds alone."""
    with np.errstate(all="ignore"):
        try:
            return _Sweep(inputs, deep).run(outputs, seeds)
        except TooShallow:
            found = _Sweep(inputs, True).run(outputs, seeds)
            return found if any(map(graph.is_active, seeds)) else list(map(plain, found))


def with_infinities_cancelled(run: Callable[[], Sequence[Any]]) -> Sequence[Any]:
    """The plain adjoints of a sweep, without the NaN of `inf - inf` that `sqrt(x - x)` gives.

    Two more sweeps take each infinite slope as zero, and as a huge number of its own. Where the
    second leaves nothing huge, what has that slope does not move, and the first is right.
    """
    found = run()
    if watcher.get() or not any(x is not None and np.any(x != x) for x in found):
        return found
    sizes = (_HUGE * math.log(k) for k in count(2))
    again = []
    for stand_in in (float, sizes.__next__):
        token = for_infinity.set(stand_in)
        try:
            again.append(run())
        finally:
            for_infinity.reset(token)

    def mended(first: Any, finite: Any, huge: Any) -> Any:
        if first is None:
            return None
        finite, huge = (0 if each is None else each for each in (finite, huge))
        return np.where((first != first) & (abs(huge) < _HUGE**0.5), finite, first)[()]

    return list(map(mended, found, *again))


class TooShallow(Exception):
    """A rule needs to know how its adjoint depends on its result, as a deep sweep records."""


_is_probing = ContextVar("is_probing", default=False)


def along_seed(adjoint: Any, seed: Any, node: Any) -> Any:
    """The derivative of `seed . adjoint` by the node's value, for a rule at a special point."""
    if not graph.is_active(adjoint) or _is_probing.get():
        return None
    token = _is_probing.set(True)
    try:
        given = np.asarray(seed, np.result_type(adjoint.value_))[()]
        return sweep([graph.node_of(adjoint)], [given], [node], True)[0]
    finally:
        _is_probing.reset(token)


class _Sweep:
    def __init__(self, inputs: Sequence[Any], deep: bool) -> None:
        self.inputs, self.deep = inputs, deep
        self.oldest = max((each.number_ for each in inputs), default=0)
        # By number: a node, its adjoint, and whether that is ours.
        self.pending = watching.pending() if (watching := watcher.get()) else {}
        self.heap: list[int] = []

    def run(self, outputs: Sequence[Any], seeds: Sequence[Any]) -> list[Any]:
        pending, heap, give, oldest = self.pending, self.heap, self.give, self.oldest
        for node, seed in zip(outputs, seeds, strict=True):
            give(node, seed)
        wanted = {each.number_ for each in self.inputs}
        is_shallow = not (self.deep or for_infinity.get())
        latest = min(wanted, default=0)
        while heap:
            if (number := heappop(heap)) >= latest and (number in wanted or number > oldest):
                continue
            node, adjoint, is_own = pending.pop(number)
            if type(node) is not Scalar:
                self.pull(node, adjoint, is_own)
            elif (rule := node.rule_) is None:
                give(node.x_, adjoint if node.y_ is None else Part(node.y_, adjoint))
            elif is_shallow and type(adjoint) in REALS and type(node.value_) in REALS:
                try:  # where loops spend their time; NumPy's numbers are slower than Python's
                    if not (rule.back or _back)(node, float(adjoint), pending, heap):
                        continue
                except (ArithmeticError, ValueError):
                    pass
                self.pull_number(node, adjoint)
            else:
                self.pull_number(node, adjoint)
        return [
            pending[each.number_][1] if each.number_ in pending else None for each in self.inputs
        ]

    def pull_number(self, node: Scalar, adjoint: Any) -> None:
        shares = node.rule_.pull(node, adjoint, self.deep)
        for each, share in zip(node.rule_.operands_of(node), shares, strict=False):
            if type(each) is Scalar:
                self.give(each, share)

    def pull(self, node: Node, adjoint: Any, is_own: bool) -> None:
        if node.pull is None:
            return
        if node.consumes and not is_own:
            adjoint = _own(adjoint)
        shares = node.pull(adjoint, *[self.seen(each, node) for each in node.saved])
        for k, (parent, share) in enumerate(zip(node.parents, shares, strict=True)):
            self.give(parent, share, node.consumes and not k)

    def seen(self, saved: Any, node: Node) -> Any:
        if type(saved) is Held:
            return made(saved.node or node, saved.value) if self.deep else saved.value
        return saved if self.deep else plain(saved)

    def give(self, node: Any, share: Any, is_own: bool = False) -> None:
        if node is None or share is None or node.number_ > self.oldest:
            return
        if (entry := self.pending.get(node.number_)) is None:
            entry = self.pending[node.number_] = [node, None, False]
            heappush(self.heap, node.number_)
        total = entry[1]
        if type(share) is Part:
            return self.give_part(entry, *share)
        if type(share) is dict:
            entry[1] = (total or {}) | share
            return None
        if not (type(share) is np.ndarray and type(node) is Node and _fits(share, node)):
            share = _fitted(share, node)
        if total is None:
            entry[1:] = share, is_own and bool(node.shape)
        elif entry[2] and type(total) is type(share) is np.ndarray:
            total += share
        elif is_own and type(total) is type(share) is np.ndarray:
            share += total
            entry[1:] = share, True
        else:
            entry[1:] = total + share, False
        return None

    def give_part(self, entry: list[Any], place: Any, values: Any) -> None:
        node, total, is_own = entry
        if not is_own:
            total = np.zeros(node.shape, node.dtype) if total is None else _own(total)
        if type(total) is not Array and type(values) in graph.ACTIVE:
            total = constant(total)
        entry[1:] = total, True
        if type(place) is not int:
            graph.add(total, place, values)
        elif type(total) is Array:
            set_element(total, place, element(total, place) + values)
        else:
            total.flat[place] += values


def _back(node: Scalar, adjoint: Any, pending: dict[int, list[Any]], heap: list[int]) -> bool:
    """`pull_number`, for real numbers. It gives True, or raises, to leave the work to that."""
    rule, x, y = node.rule_, node.x_, node.y_
    u = x.value_ if type(x) is Scalar else x
    v = y.value_ if type(y) is Scalar else y
    first = rule.first(adjoint, u, v, node.value_) if u is not x else 0.0
    second = rule.second(adjoint, u, v, node.value_) if v is not y else 0.0
    if first != first or second != second:
        return True
    for parent, share in ((x, first), (y, second)) if second else ((x, first),) if first else ():
        if not share:
            continue
        if (entry := pending.get(number := parent.number_)) is None:
            pending[number] = [parent, share, False]
            heappush(heap, number)
        else:
            entry[1] = entry[1] + share
    return False


def _own(adjoint: Any) -> Any:
    """A whole, contiguous copy."""
    if type(adjoint) not in graph.ACTIVE:
        return np.array(adjoint, order="C")
    return copy(asarray(adjoint))


def _fits(share: Any, node: Node) -> bool:
    return bool(share.shape == node.shape and share.dtype is node.dtype and share.ndim)


def _fitted(share: Any, node: Any) -> Any:
    """A contribution with its node's shape and type: summed over what was broadcast."""
    if type(node) is Scalar:
        if type(share) in REALS:
            return share
        shape, dtype, is_real = (), None, not is_complex(node)
    else:
        shape, dtype, is_real = node.shape, node.dtype, node.dtype.kind != "c"
    if is_real and is_complex(share):
        share = share.real
    own = getattr(plain(share), "shape", ())
    if own != shape:
        if (extra := len(own) - len(shape)) >= 0:
            axes = [k for k, n in enumerate(own) if k < extra or (n != 1 and shape[k - extra] == 1)]
            share = np.sum(share, axis=tuple(axes), keepdims=True)[(0,) * extra]
        if np.shape(plain(share)) != shape:
            share = np.broadcast_to(share, shape)
    if not shape:
        return share[()] if type(share) in (Array, np.ndarray) else share
    return share if plain(share).dtype == dtype else share.astype(dtype)


def fresh(value: Any) -> tuple[Any, Any]:
    """A new input with this value, and its node. It depends on whatever the value does."""
    if type(value) is Scalar or not isinstance(plain(value), np.ndarray):
        found = copy(value) if type(value) is Scalar else Scalar(value)
        return found, found
    data = np.array(plain(value))
    node = Node(data, (graph.node_of(value),), lambda adjoint: (adjoint,))
    return made(node, data, False), node


def transposed(
    function: Callable[..., Sequence[Any]], like: Sequence[Any], deep: bool
) -> Callable[[Sequence[Any]], list[Any]]:
    """The transpose of a linear function of values `like` these."""
    zeros = [fresh(np.zeros_like(plain(each))[()]) for each in like]
    outputs = [graph.node_of(each) for each in function(*(value for value, _ in zeros))]
    return lambda seeds: sweep(outputs, seeds, [node for _, node in zeros], deep)
