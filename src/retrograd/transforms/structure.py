"""Derivatives have the structure of their values: building that, and matching a seed against it."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from retrograd.ir.types import dtype_of
from retrograd.transforms.protocols import L, V, Values
from retrograd.trees.kinds import (
    ArrayKind,
    Container,
    Kind,
    MaybeKind,
    Static,
    alternatives,
    describe,
    differentiable_children,
    float_leaves,
)
from retrograd.trees.sorts import DictSort, Sort, is_sequence_sort
from retrograd.trees.sparse import SparseSort
from retrograd.trees.walk import fold


def shaped(values: Values[V, Any], kind: Kind, make: Callable[[Kind], V]) -> V:
    """The structure of `kind`, with `make(leaf)` for each float leaf and None for other numbers."""

    def leaf(kind: Kind) -> V:
        if isinstance(kind, Static):
            return values.atom(kind, None)
        return make(kind) if float_leaves(kind) else values.none

    def node(kind: Container, items: list[V]) -> V:
        if isinstance(kind, MaybeKind):
            return items[1]
        return values.container(kind, items) if kind.sort.is_data else values.none

    return fold(kind, leaf, node, differentiable_children)


def derivative_of(values: Values[V, L], kind: Kind, leaves: Iterable[L]) -> V:
    """One of `leaves` for each float leaf, in the structure of `kind`."""
    remaining = iter(leaves)
    return shaped(values, kind, lambda leaf: values.atom(leaf, next(remaining)))


def parts_of(values: Values[V, Any], kind: Any, given: V, role: str) -> list[V | None]:
    """What `given` has where `kind` has floats. None means zero at any depth."""
    count = len(float_leaves(kind))
    if values.is_none(given) or not count:
        return [None] * count
    if isinstance(kind, MaybeKind):
        return parts_of(values, kind.kind, given, role)
    if len(options := alternatives(kind)) > 1:  # it belongs to the alternative of its own form
        is_array = values.array_dtype(given) is not None
        alike = [k for k in options if float_leaves(k) and isinstance(k, ArrayKind) == is_array]
        if not alike:
            raise mismatch(values, role, describe(kind), values.describe(given))
        shares = ((k, given if k is alike[0] else values.none) for k in options)
        return [part for k, own in shares for part in parts_of(values, k, own, role)]
    if kind.children is not None:
        pairs = zip(kind.children, _matching(values, kind, given, role), strict=True)
        return [part for item, own in pairs for part in parts_of(values, item, own, role)]
    wanted, found = dtype_of(kind.type), values.array_dtype(given)
    if found is not None and found.newbyteorder("=") != wanted:
        raise mismatch(values, role, f"of dtype {wanted}", str(found))
    return [given]


def mismatch(values: Values[Any, Any], role: str, wanted: str, found: str) -> Exception:
    hint = "a derivative has the structure, shape and dtype of its value; None stands for zero"
    return values.refusal(TypeError, f"{role} must be {wanted}, not {found}", hint)


def _matching(values: Values[V, Any], kind: Container, given: V, role: str) -> Sequence[V]:
    """The items of `given` in the order of `kind`: by name, or else by position."""
    sort, items = values.split(given) or (Sort(), ())
    if isinstance(kind.sort, SparseSort):
        if not kind.sort.fits(given):
            message = f"{role} must be a sparse matrix with the format and the pattern of its value"
            raise values.refusal(ValueError, message, "copy that, and assign to its `data`")
        return items
    labels = kind.sort.labels
    if labels and issubclass(sort.python_class, kind.sort.python_class):
        entries = dict(zip(sort.labels, items, strict=True))
        if isinstance(sort, DictSort) and (unknown := entries.keys() - labels):
            message = f"{role} has the key {min(unknown, key=str)!r}, which its value does not"
            raise values.refusal(ValueError, message, f"its keys are {', '.join(labels)}")
        return [entries.get(name, values.none) for name in labels]
    if len(items) != len(kind.children) or not (is_sequence_sort(sort) or sort == kind.sort):
        raise mismatch(values, role, describe(kind), values.describe(given))
    return items
