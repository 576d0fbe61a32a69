"""From a Python call to machine code: one translation for each signature, compiled on demand."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from enum import Enum
from types import FunctionType, MethodType, ModuleType
from typing import Any, TypeAlias

import numpy as np

from retrograd.compiler.lock import compiling
from retrograd.compiler.options import Options
from retrograd.compiler.pipeline import Pipeline
from retrograd.compiler.specialisation import Specialisation
from retrograd.dispatch.binding import Binder
from retrograd.dispatch.call import Call
from retrograd.dispatch.diagnosed.nan_checks import CheckedCall
from retrograd.dispatch.recent import Recent
from retrograd.dispatch.transfers import DeviceTransfer, driver_for
from retrograd.dispatch.write_checks import require_writable
from retrograd.frontend import Translation
from retrograd.frontend.core.history import Observations, history
from retrograd.frontend.source.definitions import is_built_in
from retrograd.language.errors import CompileError, located, warn
from retrograd.language.transforms import unwrap
from retrograd.runtime.journal import Journal
from retrograd.transforms.protocols import Names
from retrograd.trees.flatten import Flat, flatten
from retrograd.trees.kinds import ArrayKind, Kind, NumberKind, Static, describe
from retrograd.trees.walk import nodes

MOST_RECOMPILATIONS = 10  # in a row, before a warning

# For one signature: its translation, the time that took, and its specialisations.
_Known: TypeAlias = tuple[Translation, Mapping[str, float], dict[Hashable, Specialisation]]


class Dispatcher:
    def __init__(self, function: Callable[..., Any], options: Options) -> None:
        self.function = function
        self.options = options
        self.bind = Binder(function)
        self.name: str = getattr(function, "__name__", type(function).__name__)
        self._known: Recent[_Known] = Recent()
        self._latest: Sequence[int] = ()  # the hash of each kind in the last translation
        self._causes: Counter[str] = Counter()  # how many calls in a row each has had translated

    def specialise(
        self, args: tuple[Any, ...], keywords: dict[str, Any]
    ) -> tuple[Specialisation, Flat, Names]:
        """As much of `prepare` as the arguments' types and overlaps decide."""
        values, names = self.bind(args, keywords)
        flat = flatten(values)
        device = self.options.device if flat.stream is None else "cuda"
        known = self._known.get(signature := (flat.kinds, names.keywords, device))
        if known is None or not known[0].is_current():
            observations = Observations(captures_numbers=True)
            known = self._translate(*signature, observations)
            self._known.put(signature, known, objects_held(flat.kinds))
            self._blame([*observations.changed, *self._changed_arguments(flat.kinds, names)])
        elif self._causes:
            self._causes.clear()
        translation, timings, by_overlap = known
        if captured := translation.captured():
            flat = flatten((*values, *captured))
        overlaps, driver = key = flat.overlaps, driver_for(self.options.device, flat)
        if (specialisation := by_overlap.get(key)) is None:
            with compiling():
                specialisation = Specialisation(
                    self.name, translation, overlaps, self.options, driver, timings
                )
            by_overlap[key] = specialisation
        return specialisation, flat, names

    def prepare(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> Call:
        """Check a call's arguments."""
        specialisation, flat, names = self.specialise(args, keywords)
        verdict = specialisation.races.decide(flat.leaves, compiling)
        call = (CheckedCall if self.options.check_nans else Call)(
            specialisation, flat, names, verdict, Journal(specialisation.translation.actions)
        )
        require_writable(flat, specialisation.written, call.name_of)
        for warning in call.verdict.warnings:
            warn(warning)
        if specialisation.driver is None:
            return call
        call.transfer = DeviceTransfer(flat, specialisation.driver, specialisation.written)
        return call.on(call.transfer.leaves)

    def _translate(
        self, kinds: Any, keywords: tuple[str, ...], device: str | None, observations: Observations
    ) -> _Known:
        pipeline, options = Pipeline(), replace(self.options, device=device)
        try:
            with pipeline.compiling(self.name), history.translating(observations):
                translation = pipeline.translate(self.function, kinds, keywords, options)
        except CompileError as error:
            if observations.captured:  # perhaps the code needs that number to be a constant
                observations.captures_numbers = observations.captured = False
                return self._translate(kinds, keywords, device, observations)
            if foreign := [each for each in _objects_in(kinds) if hasattr(type(each), "__array__")]:
                what = describe(Static(foreign[0]))
                error.advise(
                    f"{what} is not an ndarray; convert it with np.asarray before the call"
                )
            raise
        return translation, pipeline.timings, {}

    def _changed_arguments(self, kinds: Sequence[Kind], names: Names) -> list[str]:
        """Those that differ from the last translation's in more than being a new sort of array."""
        earlier, self._latest = self._latest, list(map(hash, kinds))
        compared = zip(names.all, kinds, earlier, strict=False)
        return [
            name
            for name, kind, before in compared
            if hash(kind) != before and not isinstance(kind, ArrayKind | NumberKind)
        ]

    def _blame(self, causes: Sequence[str]) -> None:
        self._causes = Counter({name: self._causes[name] + 1 for name in causes})
        for name in (name for name, count in self._causes.items() if count == MOST_RECOMPILATIONS):
            message = (
                f"`{self.name}` has been compiled again on each of its last {MOST_RECOMPILATIONS}"
                f" calls, because `{name}` keeps changing"
            )
            hint = (
                "the code is specialised for strings, functions, the lengths of containers and the"
                " numbers that it needs as constants; pass what changes as a number or an array"
            )
            warn(RuntimeWarning(located(message, hint=hint)))


def dispatcher_for(function: Callable[..., Any], options: Options) -> Dispatcher:
    """Shared between transforms, so that `grad(f)(x)` in a loop compiles once."""
    if not callable(function):
        raise TypeError(f"expected a function, got {type(function).__name__}")
    function = unwrap(function)
    # By identity, since callables that are equal may still compute different things.
    parts = (function.__func__, function.__self__) if type(function) is MethodType else (function,)
    key = (*map(id, parts), options)
    return _recent.get(key) or _recent.put(
        key, Dispatcher(function, options), [each for each in parts if _may_hold_data(each)]
    )


def objects_held(kinds: tuple[Kind, ...]) -> list[Any]:
    """Those that code for this signature would keep alive, with whatever data is theirs."""
    return [each for each in _objects_in(kinds) if _may_hold_data(each)]


def _objects_in(kinds: tuple[Kind, ...]) -> list[Any]:
    return [part.object for kind in kinds for part in nodes(kind) if isinstance(part, Static)]


def _may_hold_data(known: Any) -> bool:
    if isinstance(known, FunctionType):
        defaults = *(known.__defaults__ or ()), *(known.__kwdefaults__ or {}).values()
        return bool(known.__closure__) or any(map(_may_hold_data, defaults))
    plain = str, int, float, type, ModuleType, np.dtype, Enum
    return not (known is None or isinstance(known, plain) or is_built_in(known))


_recent: Recent[Dispatcher] = Recent()
