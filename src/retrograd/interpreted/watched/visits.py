"""Reports each node that a sweep visits, and says which part of a run made a node."""

from bisect import bisect_left
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from retrograd.interpreted.graph import Node, Scalar, next_number

T = TypeVar("T")


def parents_of(node: Any) -> list[Any]:
    if type(node) is Scalar:
        given = node.rule_.operands_of(node) if node.rule_ else (node.x_,)
    else:
        given = node.parents
    return [each for each in given if type(each) in (Scalar, Node)]


class Makers(Generic[T]):
    """Nodes are numbered as they are made, so each maker has a stretch of the numbers."""

    def __init__(self, first: T) -> None:
        self._starts: list[int] = []
        self._makers = [first]

    def begin(self, maker: T) -> None:
        start = -next_number()
        if self._starts and self._starts[-1] == start - 1:  # the last one made nothing
            self._starts[-1], self._makers[-1] = start, maker
        else:
            self._starts.append(start)
            self._makers.append(maker)

    def __getitem__(self, node: Any) -> T:
        return self._makers[bisect_left(self._starts, -node.number_)]


class Visited(dict[int, list[Any]]):
    """A sweep's pending adjoints. It calls `visit(node, adjoint)` as each is taken out."""

    def __init__(self, visit: Callable[[Any, Any], None]) -> None:
        self._visit = visit

    def pop(self, number: int) -> list[Any]:  # type: ignore[override]
        self._visit(*self[number][:2])
        return super().pop(number)
