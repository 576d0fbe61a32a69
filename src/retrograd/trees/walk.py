"""The one walk over nested values. It serves kinds, front-end values and Python's own."""

from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter
from typing import Any, TypeAlias, TypeVar

R = TypeVar("R")

# What a tree holds, or None at a leaf. A caller passes its own to stop early or to look deeper.
Children: TypeAlias = Callable[[Any], Sequence[Any] | None]

own_children: Children = attrgetter("children")


def fold(
    tree: Any,
    leaf: Callable[[Any], R],
    node: Callable[[Any, list[R]], R],
    children: Children = own_children,
) -> R:
    """Combine a tree from its leaves up, left to right.

    (a, [b])  ->  node(tuple, [leaf(a), node(list, [leaf(b)])])
    """
    if (inner := children(tree)) is None:
        return leaf(tree)
    return node(tree, [fold(child, leaf, node, children) for child in inner])


def nodes(tree: Any, children: Children = own_children) -> Iterator[Any]:
    """A tree and all that is inside it, each before its children."""
    pending = [tree]
    while pending:
        yield (tree := pending.pop())
        pending += reversed(children(tree) or ())


def rebuilt(tree: Any, children: list[R]) -> R:
    """The `node` of a fold that keeps the structure of a kind or of a front-end value."""
    made: R = tree.rebuild(children)
    return made


def joined(tree: Any, lists: list[list[R]]) -> list[R]:
    """The `node` of a fold that lists something."""
    return [item for items in lists for item in items]
