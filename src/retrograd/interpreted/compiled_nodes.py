"""The node of a compiled call: its result with differentiated leaves, and its sweeps.

The reverse sweep and the forward one are each other's transposes, and the curvature is its own. So
the node can be differentiated twice, in any mixture of modes.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import count, islice
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from retrograd.analysis.activity import Activity
from retrograd.compiler.specialisation import Specialisation
from retrograd.dispatch.call import Call
from retrograd.dispatch.derivatives.forward import Curvature, Pushforward, SecondPushforward
from retrograd.dispatch.derivatives.reverse import ReverseSweeps, run_gradient, unit_seed
from retrograd.dispatch.shadows import with_copies
from retrograd.interpreted.boundary import is_numbers, overwrite_items, parts, rebuilt
from retrograd.interpreted.conversions import holds_active
from retrograd.interpreted.copies import Copies, Declined, items_of
from retrograd.interpreted.elementwise import times
from retrograd.interpreted.graph import is_active, record_all
from retrograd.interpreted.reach import reachable, reaches, stripped
from retrograd.interpreted.runs import refusal, running
from retrograd.interpreted.stores import assign
from retrograd.ir import ops
from retrograd.language.errors import CompileError
from retrograd.language.position import Position
from retrograd.transforms.protocols import Selection
from retrograd.trees.flatten import share_memory
from retrograd.trees.kinds import ArrayKind, CompoundKind, Kind, NumberKind, leaf_types
from retrograd.trees.sorts import (
    TUPLE,
)
from retrograd.trees.walk import nodes


def _selection(kinds: Sequence[Kind], leaves: Sequence[int]) -> Selection:
    every = [x for kind in kinds for x in nodes(kind) if isinstance(x, NumberKind | ArrayKind)]
    return Selection(CompoundKind(TUPLE, tuple(every[k] for k in leaves)), tuple(leaves))


_Parts = tuple[list[int], set[Position]]

# Weak, since a specialisation holds the data of the user's closures.
_parts: WeakKeyDictionary[Specialisation, dict[tuple[int, ...], _Parts]] = WeakKeyDictionary()


def varied_parts(known: Specialisation, varied: tuple[int, ...]) -> _Parts:
    """The result's leaves, and the lines that call Python, which depend on these arguments."""
    if varied not in (found := _parts.setdefault(known, {})):
        found[varied] = _find_parts(known, varied)
    return found[varied]


def _find_parts(known: Any, varied: tuple[int, ...]) -> _Parts:
    program = known.races.program
    activity = Activity(program, varied, ())
    results = program.main.yields[: known.translation.result_count]
    code = (op for body in program.functions.values() for op in body.walk())
    shown = {
        op.at for op in code if op.code is ops.PERFORM and any(map(activity.is_varied, op.args))
    }
    return [k for k, value in enumerate(results) if activity.is_varied(value)], shown


class CompiledNode:
    """A compiled call's sweeps, as linear maps of which each has another for its transpose."""

    def __init__(self, call: Call, varied: dict[int, Any], copies: Copies, is_ending: bool) -> None:
        self.call, self.varied, self.copies = call, varied, copies
        known = call.specialisation
        kind: Any = known.translation.result
        self.kind = kind
        self.inputs = _selection(call.flat.kinds, list(varied))
        # An argument that is given back as it came needs no derivative.
        own, returned = len(leaf_types(self.kind.items[0])), call.flat.spans[1].start
        is_same = not known.translation.updates
        self.output = _selection(
            [self.kind],
            [
                k
                for k in varied_parts(known, tuple(varied))[0]
                if k < own or not is_same or k - own + returned in known.written
            ],
        )
        # The gradient of a lone number is taken at once, which keeps no tape and can skip a run.
        run, leaves = running(), self.output.leaves
        is_number = type(kind.items[0]) is NumberKind and leaves[:1] == (0,)
        self._is_eager = (
            is_number and (is_ending or len(leaves) == 1) and bool(run and run.order == 1)
        )
        self._order = run.order - run.has_repeats if run else 0
        self._gradient: Sequence[Any] | None = None

    @cached_property
    def sweeps(self) -> ReverseSweeps:
        """The reverse sweeps. An eager call records them only if another of its results matters."""
        return ReverseSweeps(
            self._again() if self._is_eager else self.call, self.inputs, self.output
        )

    def _run(self) -> tuple[Sequence[Any], Any]:
        """The leaves of the result, and the result."""
        call = self.call
        if not self._is_eager:
            self._entry, self._results = self.sweeps.entry, self.sweeps.results
            return self._results, self.sweeps.finish()
        arrays = [k for k, leaf in enumerate(call.flat.leaves) if isinstance(leaf, np.ndarray)]
        self._entry = call.on(with_copies(call.flat.leaves, arrays, ()))
        output = _selection([self.kind], [0])
        _, found = run_gradient(call, self.inputs, output, unit_seed(output))
        self._results, self._gradient = found[: call.result_count], found[call.result_count :]
        return self._results, call.finish(self._results)

    def result(self) -> Any:
        given, leaves = self.call.flat.leaves, self.output.leaves
        before = {k: given[k].copy() for k in self.call.specialisation.written}
        try:
            results, value = self._run()
            self._require_no_views(value)
        except MemoryError:
            raise
        except Exception as error:  # if it is the function's own, CPython will raise it again
            for k, contents in before.items():
                given[k][...] = contents
            if hasattr(self, "_results"):
                self.call.finish(self._results)  # which puts generators back too
            declined = Declined()
            declined.has_begun = not isinstance(error, CompileError)
            raise declined from (None if declined.has_begun else error)
        raw = [results[k] for k in leaves]
        numbers = [np.array(x) if isinstance(x, np.ndarray) else x for x in raw]
        operands = list(self.varied.values())
        self._made = dict(
            zip(leaves, record_all(numbers, operands, self.pull, *operands), strict=True)
        )
        self._positions, self._seen = count(), dict[int, Any]()
        self._stores: list[tuple[Any, Any]] = []
        found = self._rebuilt(self.kind, value)
        for target, contents in self._stores:
            assign(target, ..., contents)
        return found

    def _require_no_views(self, value: Any) -> None:
        """A view of a copy would not be one of the original."""
        arrays = [x for x in _arrays_in(value[0]) if id(x) not in self.copies.originals]
        passed = [own for own, _ in self.copies.arrays()]
        for k, array in enumerate(arrays):
            if any(np.may_share_memory(array, other) for other in (*passed, *arrays[:k])):
                raise Declined

    def _rebuilt(self, kind: Kind, value: Any) -> Any:
        """The result, with differentiated leaves, and the caller's own objects for their copies."""
        original = self.copies.originals.get(id(value), (None, None))[1]
        if isinstance(kind, NumberKind | ArrayKind):
            made = self._made.get(next(self._positions))
            if made is not None and not isinstance(value, np.ndarray):
                made = _as_given(made, value)
        elif not leaf_types(kind):
            return value if original is None else original
        else:
            pairs = zip(kind.children or (), items_of(kind, value), strict=True)
            items = [self._rebuilt(inner, item) for inner, item in pairs]
            if is_numbers(value) and type(value) is not list:
                made = items[0] + 1j * items[1] if holds_active(items) else None
            elif parts(value) is None and type(value) is not list:
                return value
            else:
                made = rebuilt(value, items)
        if isinstance(value, int | float | complex | np.generic):
            return value if made is None else made
        if id(value) not in self._seen:  # it is held, or the next temporary could have its id
            self._seen[id(value)] = value, self._merged(original, value, made)
        return self._seen[id(value)][1]

    def _merged(self, original: Any, value: Any, made: Any) -> Any:
        if original is None:
            return value if made is None else made
        if not isinstance(value, np.ndarray):
            if made is not None or not reaches(original):
                overwrite_items(original, value if made is None else made, lambda each: each)
            return made if isinstance(original, tuple) and made is not None else original
        leaves = self.call.flat.leaves
        if any(share_memory(value, leaves[k]) for k in self.call.specialisation.written):
            self._stores.append((original, value if made is None else made))
        return original

    def pull(self, adjoints: dict[int, Any], *operands: Any) -> Any:
        if self._gradient and adjoints.keys() == {0} and not any(map(is_active, operands)):
            return [times(adjoints[0], each) for each in self._gradient]
        seeds = [adjoints.get(k) for k in range(len(self.output.leaves))]
        return self._contracted([seeds, None], operands)

    def _contracted(self, slots: list[Any], operands: Sequence[Any]) -> Any:
        """The gradient of `seeds . f'(t)`, or of `seeds . f''(t, u)`, by the slot that is None.

        That is linear in each other slot, and its derivative by the operands has one slot more.
        """
        found = self._evaluated(*stripped(slots))
        missing, length = [each is None for each in slots].index(True), len(found)
        live = [k for k, each in enumerate(slots) if each and any(map(is_active, each))]
        moving = operands if any(map(is_active, operands)) else ()
        if not (live or moving):
            return found
        given = [each for k in live for each in slots[k]]
        sizes, fixed = {k: len(slots[k]) for k in live}, stripped(slots)

        def pull(adjoints: dict[int, Any], *saved: Any) -> list[Any]:
            rest, known = iter(saved), list(fixed)
            for k, size in sizes.items() if saved else ():
                known[k] = list(islice(rest, size))
            known[missing], at = [adjoints.get(k) for k in range(length)], list(rest)
            wanted = [[*known[:k], None, *known[k + 1 :]] for k in sizes]
            wanted += [[*known, None]] * (bool(moving) and not is_deep_enough)
            shares = [share for each in wanted for share in self._contracted(each, at)]
            return shares + [None] * (len(moving) * is_deep_enough)

        # A rule at a special point may probe an order further, for a term that a zero multiplies.
        is_deep_enough = len(slots) > 2 and self._order <= 2
        is_linear = len(live) == 1 and not moving
        return record_all(found, [*given, *moving], pull, *(() if is_linear else (*given, *moving)))

    def _evaluated(self, seeds: Any, *tangents: Any) -> Sequence[Any]:
        if len(tangents) > 2:
            message = "a third derivative passes through a compiled call"
            raise refusal(message, "take a lower order, or compile the whole function")
        known = [each for each in tangents if each is not None]
        if not known:
            return self.sweeps.apply(seeds, "a seed", False)
        linear = Pushforward(call := self._again(), self.inputs, self.output)
        if seeds is not None:
            given = linear.values.checked(seeds, self.output.types, self.sweeps.shapes, "", False)
            linear = Curvature(call, self.inputs, self.output, given)
        elif known[1:]:
            given = linear.values.checked(known[1], self.inputs.types, linear.shapes, "", False)
            linear = SecondPushforward(call, self.inputs, self.output, given)
        return linear.apply(known[0], "", False)

    def _again(self) -> Call:
        self.call.journal.mute()
        return self._entry.dry_run()


def _as_given(made: Any, value: Any) -> Any:
    """A number or a list of the class that the call gave."""
    if type(value) is list:
        return made.tolist()
    made.value_ = value
    return made


def _arrays_in(value: Any) -> list[Any]:
    return list({id(x): x for x in reachable([value]) if type(x) is np.ndarray}.values())
