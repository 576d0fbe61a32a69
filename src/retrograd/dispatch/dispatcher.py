"""From a Python call to machine code: one translation for each signature, compiled on demand."""

import warnings
from collections.abc import Callable, Hashable, Mapping
from functools import lru_cache
from typing import Any, TypeAlias

from retrograd.compiler.lock import compiling
from retrograd.compiler.options import Options
from retrograd.compiler.pipeline import Pipeline
from retrograd.compiler.specialisation import Specialisation
from retrograd.dispatch.binding import Binder
from retrograd.dispatch.call import Call
from retrograd.dispatch.transfers import DeviceTransfer, driver_for
from retrograd.dispatch.write_checks import require_writable
from retrograd.frontend import Translation
from retrograd.language.transforms import unwrap
from retrograd.runtime.journal import Journal
from retrograd.transforms.protocols import Names
from retrograd.trees.flatten import Flat, flatten

RECENT_FUNCTIONS = 512

# For one signature: its translation, the time that took, and its specialisations.
_Known: TypeAlias = tuple[Translation, Mapping[str, float], dict[Hashable, Specialisation]]


class Dispatcher:
    def __init__(self, function: Callable[..., Any], options: Options) -> None:
        self.function = function
        self.options = options
        self.bind = Binder(function)
        self._known: dict[Hashable, _Known] = {}

    def specialise(
        self, args: tuple[Any, ...], keywords: dict[str, Any]
    ) -> tuple[Specialisation, Flat, Names]:
        """As much of `prepare` as the arguments' types and overlaps decide."""
        values, names = self.bind(args, keywords)
        flat = flatten(values)
        known = self._known.get(signature := (flat.kinds, names.keywords))
        if known is None or not known[0].is_current():
            known = self._known[signature] = self._translate(*signature)
        translation, timings, by_overlap = known
        if captured := translation.captured():
            flat = flatten((*values, *captured))
        overlaps, driver = key = flat.overlaps, driver_for(self.options.device, flat)
        if (specialisation := by_overlap.get(key)) is None:
            with compiling():
                specialisation = Specialisation(
                    translation, overlaps, self.options, driver, timings
                )
            by_overlap[key] = specialisation
        return specialisation, flat, names

    def prepare(self, args: tuple[Any, ...], keywords: dict[str, Any], depth: int = 3) -> Call:
        """Check a call's arguments. The user's own code is `depth` frames up, for warnings."""
        specialisation, flat, names = self.specialise(args, keywords)
        verdict = specialisation.races.decide(flat.leaves, compiling)
        call = Call(
            specialisation, flat, names, verdict, Journal(specialisation.translation.actions)
        )
        require_writable(flat, specialisation.written, call.name_of)
        for warning in call.verdict.warnings:
            warnings.warn(warning, stacklevel=depth)
        if specialisation.driver is None:
            return call
        call.transfer = DeviceTransfer(flat, specialisation.driver, specialisation.written)
        return call.on(call.transfer.leaves)

    def _translate(self, kinds: Any, keywords: tuple[str, ...]) -> _Known:
        pipeline = Pipeline()
        with compiling():
            translation = pipeline.translate(self.function, kinds, keywords, self.options)
        return translation, pipeline.timings, {}


def dispatcher_for(function: Callable[..., Any], options: Options) -> Dispatcher:
    """Shared between transforms, so that `grad(f)(x)` in a loop compiles once."""
    if not callable(function):
        raise TypeError(f"expected a function, got {type(function).__name__}")
    function = unwrap(function)
    return (_recent if isinstance(function, Hashable) else Dispatcher)(function, options)


_recent = lru_cache(RECENT_FUNCTIONS)(Dispatcher)
