"""Lets calls like an earlier one skip `Dispatcher.prepare`, by turning its findings into tests.

The tests may refuse too much, since a call that fails one just takes the long way. They cover
positional arguments and captured values that are numbers, ndarrays or objects known in full.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, count
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np

from retrograd.autodiff.nested import Step
from retrograd.autodiff.reverse.driver import Taping
from retrograd.autodiff.reverse.metering import TapeOverflow
from retrograd.compiler.variants import Variant
from retrograd.dispatch.budget import budget_of
from retrograd.dispatch.call import Call
from retrograd.dispatch.eager import EagerCall
from retrograd.dispatch.reverse import unit_seed
from retrograd.ir.guesses import WrongGuess
from retrograd.ir.types import LARGEST_STATIC_EXTENT
from retrograd.races.call_values import Measure
from retrograd.runtime import call_guards
from retrograd.runtime.call_guards import LARGEST, Range, Test
from retrograd.transforms.derivatives import Request
from retrograd.transforms.selection import select_arguments, select_scalar_result
from retrograd.trees.kinds import (
    ArrayKind,
    CompoundKind,
    Container,
    Kind,
    Listed,
    NumberKind,
    Static,
    leaf_types,
)
from retrograd.trees.sorts import TUPLE, Sort
from retrograd.trees.walk import fold

# The first takes a call's leaves, and each later one the result of the one before.
Stages: TypeAlias = Sequence[Callable[..., Any]]


def shortcut_for(
    call: Call, stages: Callable[[Call], Stages], otherwise: Callable[..., Any]
) -> Callable[..., Any] | None:
    flat, translation = call.flat, call.specialisation.translation
    if (
        call.transfer
        or call.verdict.warnings
        or flat.copies
        or flat.overlaps
        or translation.actions
    ):
        return None
    tests = [_test(call, kind, span) for kind, span in zip(flat.kinds, flat.spans, strict=True)]
    found = [test for test in tests if test is not None]
    if len(found) < len(tests) or (guards := translation.environment.standing_guards()) is None:
        return None
    passed = len(call.names.all)
    outside = [(getter, call_guards.is_object(value)) for getter, value in guards]
    outside += zip(translation.environment.getters, found[passed:], strict=True)
    return call_guards.shortcut(found[:passed], outside, stages(call), otherwise)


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


def value_stages(call: Call, the_long_way: Callable[..., Any]) -> Stages:
    """The stages of a call with no derivative."""
    known = call.specialisation
    if not (read := _reading(known.translation.result, count())):
        return [the_long_way]
    if not known.has_gradients:
        return [call.variant().function(), *read]
    variant = call.variant(inner=_plain_taping(call))
    return _first_attempt(call, variant, (), (), read, the_long_way)


def gradient_stages(call: Call, request: Request, the_long_way: Callable[..., Any]) -> Stages:
    """The stages of `grad` or `value_and_grad`."""
    eager, value = EagerCall(call), call.specialisation.translation.result
    inputs, output = (
        select_arguments(eager, request.argnums),
        select_scalar_result(eager, request.has_aux),
    )
    own = call.specialisation.translation.result_count
    kind, positions = inputs.kind, chain(range(own, own + len(inputs.leaves)), count(1))
    if request.transform == "value_and_grad":
        kind, positions = CompoundKind(TUPLE, (value, kind)), chain(count())
    elif request.has_aux:
        assert isinstance(value, CompoundKind)
        kind = CompoundKind(TUPLE, (kind, value.items[1]))
    is_all_floats = len(leaf_types(inputs.kind)) == len(inputs.leaves)
    if not (is_all_floats and _reading(value, count()) and (read := _reading(kind, positions))):
        return [the_long_way]
    variant = call.variant(Step(True, inputs.leaves, output.leaves, taping=_plain_taping(call)))
    return _first_attempt(call, variant, variant.shadowed[0], unit_seed(output), read, the_long_way)


def _plain_taping(call: Call) -> Taping:
    return Taping(budget=budget_of(call), guessing=call.specialisation.guessing)


def _first_attempt(
    call: Call,
    variant: Variant,
    shadowed: Sequence[int],
    seeds: Sequence[Any],
    read: Stages,
    the_long_way: Callable[..., Any],
) -> Stages:
    """Where a failed attempt leaves nothing to undo, go straight to the code."""
    known, function, answer = call.specialisation, variant.function(), _chained(*read)
    guessing = known.guessing

    def run(*leaves: Any) -> Any:
        if not known.over_budget and known.guessing == guessing:
            args = [*leaves]
            for k in shadowed:
                args.append(np.zeros(leaves[k].shape, leaves[k].dtype))
            try:
                return answer(function(*args, *seeds))
            except (TapeOverflow, WrongGuess):
                pass
        return the_long_way(*leaves)

    return [the_long_way if known.written else run]


def _reading(kind: Kind, positions: Iterator[int]) -> Stages | None:
    """What makes a value from the results at these positions, if it needs nothing else."""

    def leaf(kind: Kind) -> Stages | None:
        match kind:
            case NumberKind(weak=True) | ArrayKind(listed=Listed.NO):
                return [itemgetter(next(positions))]
            case NumberKind():
                return [itemgetter(next(positions)), kind.type.dtype.type]
            case Static(known):
                return [lambda _: known]
        return None

    def node(kind: Container, items: list[Stages | None]) -> Stages | None:
        readers = [_chained(*stages) for stages in items if stages]
        is_whole = isinstance(kind, CompoundKind) and len(readers) == len(items)
        return [_joined(kind.sort, readers)] if is_whole else None

    return fold(kind, leaf, node)


def _chained(first: Callable[..., Any], second: Callable[..., Any] | None = None) -> Any:
    return first if second is None else lambda results: second(first(results))


def _joined(sort: Sort, readers: Sequence[Callable[..., Any]]) -> Callable[..., Any]:
    if sort == TUPLE and len(readers) == 2:  # as a value and its gradient are
        first, second = readers
        return lambda results: (first(results), second(results))
    return lambda results: sort.build([read(results) for read in readers])
