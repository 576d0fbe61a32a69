"""Turns the findings of `Dispatcher.prepare` into tests, which a later call can pass instead.

The tests may refuse too much, since a call that fails one just takes the long way. They cover
numbers, ndarrays and objects known in full: captured, passed, or in the containers that are passed.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import count
from typing import Any, TypeAlias

import numpy as np

from retrograd.dispatch.binding import Binder
from retrograd.dispatch.call import Call
from retrograd.dispatch.fast_path.stages import Stages
from retrograd.dispatch.fast_path.unpacking import MISSED, Unpacker, parts
from retrograd.ir.types import LARGEST_STATIC_EXTENT, Layout
from retrograd.races.call_values import Measure
from retrograd.runtime import call_guards
from retrograd.runtime.call_guards import LARGEST, Range, Test
from retrograd.trees.kinds import (
    ArrayKind,
    CompoundKind,
    InstanceKind,
    Kind,
    NumberKind,
    Static,
)
from retrograd.trees.sorts import COMPLEX
from retrograd.trees.walk import nodes

CallShape: TypeAlias = tuple[int, Sequence[str]]  # the count of positional arguments; the keywords


def shortcut_for(
    call: Call,
    bind: Binder,
    shape: CallShape,
    stages: Callable[[Call], Stages],
    otherwise: Callable[..., Any],
) -> Callable[..., Any] | None:
    flat, translation = call.flat, call.specialisation.translation
    if call.transfer or call.verdict.warnings or flat.copies or flat.overlaps:
        return None
    if call.specialisation.options.check_nans:
        return None
    # Whatever hands back or changes the caller's own containers needs to have them.
    has_objects = any(isinstance(each, InstanceKind) for each in nodes(translation.result))
    if translation.actions or translation.updates or (flat.instances and has_objects):
        return None
    passed, environment = len(call.names.all), translation.environment
    leaves = count()
    atoms = [
        each for kind in flat.kinds[:passed] for each in nodes(kind, parts) if parts(each) is None
    ]
    own = [_test(call, kind, leaves) for kind in atoms]
    tests = [*own, *(_test(call, kind, leaves) for kind in flat.kinds[passed:])]
    found = [test for test in tests if test is not None]
    if len(found) < len(tests) or (guards := environment.standing_guards()) is None:
        return None
    outside = [(getter, call_guards.is_object(value)) for getter, value in guards]
    outside += zip(environment.getters, found[len(own) :], strict=True)
    stages = partial(_splitting, stages, [*atoms, *flat.kinds[passed:]])
    has_containers = any(parts(kind) is not None for kind in flat.kinds)
    if shape == (passed, ()) and not has_containers:
        return call_guards.shortcut(found[:passed], outside, stages(call), otherwise)

    if shape[0] + len(shape[1]) < passed:
        if (holders := bind.holders_of_defaults()) is None:
            return None
        outside += ((getter, call_guards.is_object(getter())) for getter in holders)
    unpacker = Unpacker(*shape)
    if (unpacked := _unpack(unpacker, bind, shape, flat.kinds)) is None:
        return None
    inner = call_guards.shortcut(found[: len(own)], outside, stages(call), lambda *_: MISSED)
    return unpacker.finish(unpacked, inner, otherwise)


def _splitting(stages: Callable[[Call], Stages], atoms: Sequence[Kind], call: Call) -> Stages:
    """A complex value is tested whole, and then the first stage takes its two parts."""
    first, *rest = stages(call)
    passed_on = [kind for kind in atoms if not isinstance(kind, Static)]
    places = [k for k, kind in enumerate(passed_on) if kind.children is not None][::-1]

    def split(*values: Any) -> Any:
        leaves = [*values]
        for k in places:
            leaves[k : k + 1] = values[k].real, values[k].imag
        return first(*leaves)

    return [split if places else first, *rest]


def _unpack(
    unpacker: Unpacker, bind: Binder, shape: CallShape, kinds: Sequence[Kind]
) -> list[str] | None:
    """The atoms of each parameter's value. Binding stand-ins shows where that comes from."""
    stand_ins = [object() for _ in unpacker.arguments]
    given = dict(zip(map(id, stand_ins), unpacker.arguments, strict=True))
    named = dict(zip(shape[1], stand_ins[shape[0] :], strict=True))
    values = [
        given.get(id(v)) or unpacker.known(v) for v in bind(tuple(stand_ins[: shape[0]]), named)[0]
    ]
    found = list(map(unpacker.atoms, values, kinds))
    return None if None in found else [atom for part in found for atom in part or ()]


def _test(call: Call, kind: Kind, leaves: Iterator[int]) -> Test | None:
    """What holds only of values of this kind, for which the race check's verdict also stands."""
    if isinstance(kind, Static):
        return call_guards.is_object(kind.object)
    if isinstance(kind, CompoundKind) and kind.sort == COMPLEX:
        return _complex_test(call, kind.items[0], (next(leaves), next(leaves)))
    if not isinstance(kind, NumberKind | ArrayKind):
        return None
    known, position = call.specialisation, next(leaves)
    leaf, measures = call.flat.leaves[position], known.races.measures
    if isinstance(kind, ArrayKind):
        extents, is_written = _extent_ranges(call, [position]), position in known.written
        return call_guards.is_array(leaf.dtype, kind.type.layout, extents, is_written)
    if Measure(position) in measures:
        fits = isinstance(leaf, int | np.integer) and int(leaf) <= LARGEST
        return call_guards.is_integer(type(leaf), (int(leaf), int(leaf))) if fits else None
    if type(leaf) is int:
        return call_guards.is_integer(int, (-LARGEST - 1, LARGEST))
    return call_guards.has_type(type(leaf))


def _complex_test(call: Call, part: Kind, positions: Sequence[int]) -> Test | None:
    """An array must be contiguous, so that its parts are plainly apart."""
    dtype = np.result_type(call.flat.leaves[positions[0]], 0j)
    if isinstance(part, NumberKind):
        return call_guards.has_type(complex if part.weak else dtype.type)
    if not isinstance(part, ArrayKind) or part.type.layout is not Layout.STRIDED:
        return None
    is_written = any(position in call.specialisation.written for position in positions)
    return call_guards.is_array(
        dtype, Layout.CONTIGUOUS, _extent_ranges(call, positions), is_written
    )


def _extent_ranges(call: Call, positions: Sequence[int]) -> list[Range]:
    """For leaves of one shape."""
    measures = call.specialisation.races.measures
    return [
        _extent_range(axis, extent, any(Measure(k, "extent", axis) in measures for k in positions))
        for axis, extent in enumerate(call.flat.leaves[positions[0]].shape)
    ]


def _extent_range(axis: int, extent: int, measured: bool) -> Range:
    if measured or (axis and extent <= LARGEST_STATIC_EXTENT):
        return extent, extent
    return LARGEST_STATIC_EXTENT + 1 if axis else 0, LARGEST
