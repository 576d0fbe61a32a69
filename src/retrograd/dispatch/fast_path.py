"""Lets calls like an earlier one skip `Dispatcher.prepare`, by turning its findings into tests.

The tests may refuse too much, since a call that fails one just takes the long way. They cover
positional arguments and captured values that are numbers, ndarrays or objects known in full.
"""

from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np

from retrograd.dispatch.call import Call
from retrograd.dispatch.results import compound
from retrograd.ir.types import LARGEST_STATIC_EXTENT
from retrograd.races.call_values import Measure
from retrograd.runtime import call_guards
from retrograd.runtime.call_guards import LARGEST, Range, Test
from retrograd.trees.kinds import ArrayKind, CompoundKind, Kind, Listed, NumberKind, Static

# The first takes a call's leaves, and each later one the result of the one before.
Stages: TypeAlias = Sequence[Callable[..., Any]]


def shortcut_for(
    call: Call, stages: Callable[[Call], Stages], otherwise: Callable[..., Any]
) -> Callable[..., Any] | None:
    flat, translation = call.flat, call.specialisation.translation
    if call.transfer or call.verdict.warnings or flat.copies or flat.overlaps:
        return None
    tests = [_test(call, kind, span) for kind, span in zip(flat.kinds, flat.spans, strict=True)]
    found = [test for test in tests if test is not None]
    if len(found) < len(tests) or (guards := translation.environment.standing_guards()) is None:
        return None
    count = len(call.names.all)
    outside = [(getter, call_guards.is_object(value)) for getter, value in guards]
    outside += zip(translation.environment.getters, found[count:], strict=True)
    return call_guards.shortcut(found[:count], outside, stages(call), otherwise)


def _test(call: Call, kind: Kind, leaves: range) -> Test | None:
    """What holds only of values of this kind, for which the race check's verdict also stands."""
    if isinstance(kind, Static):
        return call_guards.is_object(kind.object)
    if not isinstance(kind, NumberKind | ArrayKind):
        return None
    known, (position,) = call.specialisation, leaves
    leaf, measures = call.flat.leaves[position], known.races.measures
    if isinstance(kind, ArrayKind):
        extents = [
            _extent_range(axis, extent, Measure(position, "extent", axis) in measures)
            for axis, extent in enumerate(leaf.shape)
        ]
        return call_guards.is_array(
            leaf.dtype, kind.type.layout, extents, position in known.written
        )
    if Measure(position) in measures:
        fits = isinstance(leaf, int | np.integer) and int(leaf) <= LARGEST
        return call_guards.is_integer(type(leaf), (int(leaf), int(leaf))) if fits else None
    if type(leaf) is int:
        return call_guards.is_integer(int, (-LARGEST - 1, LARGEST))
    return call_guards.has_type(type(leaf))


def _extent_range(axis: int, extent: int, measured: bool) -> Range:
    if measured or (axis and extent <= LARGEST_STATIC_EXTENT):
        return extent, extent
    return LARGEST_STATIC_EXTENT + 1 if axis else 0, LARGEST


def reading(kind: Kind, positions: Iterator[int]) -> Stages | None:
    """What makes a value from the results at these positions, if it needs nothing else."""
    match kind:
        case NumberKind(weak=True) | ArrayKind(listed=Listed.NO):
            return [itemgetter(next(positions))]
        case NumberKind():
            return [itemgetter(next(positions)), kind.type.dtype.type]
        case Static(known):
            return [lambda _: known]
        case CompoundKind():
            items = [reading(item, positions) for item in kind.items]
            readers = [chained(*stages) for stages in items if stages]
            return [_joined(kind, readers)] if len(readers) == len(items) else None
    return None


def chained(first: Callable[..., Any], second: Callable[..., Any] | None = None) -> Any:
    return first if second is None else lambda results: second(first(results))


def _joined(kind: CompoundKind, readers: Sequence[Callable[..., Any]]) -> Callable[..., Any]:
    if kind.tag is tuple and len(readers) == 2:  # as a value and its gradient are
        first, second = readers
        return lambda results: (first(results), second(results))
    return lambda results: compound(kind, [read(results) for read in readers])
