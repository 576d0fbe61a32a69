"""From a Python call to machine code: one translation for each signature, compiled on demand."""

import copy
import warnings
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from retrograd.analysis.aliases import Aliases
from retrograd.api.arguments import Flat, finish, flatten
from retrograd.api.binding import Binder, Names
from retrograd.api.buffers import with_copies
from retrograd.api.devices import Visit, driver_for
from retrograd.api.options import Options
from retrograd.api.variants import Compilation, Variant, compiling
from retrograd.api.writes import require_writable
from retrograd.backends.cpu import compile_program
from retrograd.backends.cuda import compile_for_device
from retrograd.frontend import Translation, translate
from retrograd.ir import ops
from retrograd.language.transforms import unwrap
from retrograd.parallel.races import RaceCheck, Verdict
from retrograd.pipeline import BEFORE_RACE_CHECK, Pipeline, Step
from retrograd.runtime.cuda.driver import Driver

RECENT_FUNCTIONS = 512


class Specialisation:
    """A translation, for arguments that overlap in one particular way, on one device."""

    def __init__(
        self,
        translation: Translation,
        overlaps: tuple[tuple[int, ...], ...],
        options: Options,
        driver: Driver | None,
        seconds: float,
    ) -> None:
        self.translation, self.driver = translation, driver
        self.options = replace(options, device=driver.name if driver else "cpu")
        self.outgrown: set[Hashable] = set()  # the sizes of call whose tapes exceed the budget
        self._pipeline = pipeline = Pipeline()
        pipeline.timings["translate"] = seconds
        self._source = replace(translation.program, overlaps=overlaps)
        program = pipeline.run(BEFORE_RACE_CHECK, self._source)
        self.races = pipeline.timed(RaceCheck, program)
        self.written = Aliases(replace(program, overlaps=())).written_params()
        self.entangled = [group for group in overlaps if not set(group).isdisjoint(self.written)]
        self.has_rules = any(op.code is ops.CUSTOM for op in program.walk())
        self._variants: dict[Hashable, Variant] = {}

    def variant(self, verdict: Verdict, steps: tuple[Step, ...]) -> Variant:
        key = verdict, steps
        if (found := self._variants.get(key)) is None:
            choices = verdict.serial, steps, self.options
            with compiling():
                found = self._variants[key] = self._variants.get(key) or Variant(
                    self._source, choices, partial(self._compile, *key)
                )
        return found

    def _compile(self, verdict: Verdict, steps: tuple[Step, ...]) -> Compilation:
        pipeline = Pipeline()
        checked = self.races.apply(verdict)
        program, derivatives = pipeline.schedule(checked, steps, "cuda" if self.driver else "cpu")
        strict_float, budget = self.options.strict_float, self.options.memory
        if self.driver is None:
            executable = compile_program(program, strict_float)
        else:
            executable = compile_for_device(program, self.driver, strict_float, budget)
        timings = dict(self._pipeline.timings)
        for name, seconds in (*pipeline.timings.items(), *executable.timings.items()):
            timings[name] = timings.get(name, 0) + seconds
        return Compilation(program, derivatives, executable, timings)


@dataclass(slots=True)
class Call:
    """Arguments that have been checked, and the code for them."""

    specialisation: Specialisation
    flat: Flat
    names: Names
    verdict: Verdict
    visit: Visit | None = None  # on a device

    def variant(self, *steps: Step) -> Variant:
        return self.specialisation.variant(self.verdict, steps)

    def on(self, leaves: list[Any]) -> "Call":
        """The same call, on other arrays of the same shapes."""
        flat = copy.copy(self.flat)
        flat.leaves = leaves
        return replace(self, flat=flat)

    def rehearsal(self) -> "Call":
        """The same call, on copies of the arrays that it writes."""
        known = self.specialisation
        return self.on(with_copies(self.flat.leaves, known.written, known.entangled))

    def finish(self, results: Sequence[Any]) -> Any:
        """Leave the arguments as the call has changed them, and give its Python result."""
        translation, visit = self.specialisation.translation, self.visit
        if visit is None:
            return finish(self.flat, translation, results)
        return finish(visit.flat, translation, visit.end(results), visit.deliver)

    def shapes(self, leaves: Sequence[int]) -> list[tuple[int, ...]]:
        return [np.shape(self.flat.leaves[k]) for k in leaves]

    def name_of(self, leaf: int) -> str:
        position = next(k for k, span in enumerate(self.flat.spans) if leaf in span)
        names = self.names.all
        return repr(names[position]) if position < len(names) else "a global array"


class Dispatcher:
    def __init__(self, function: Callable[..., Any], options: Options) -> None:
        self.function = function
        self.options = options
        self.bind = Binder(function)
        self._known: dict[Hashable, tuple[Translation, float, dict[Hashable, Specialisation]]] = {}

    def specialise(
        self, args: tuple[Any, ...], keywords: dict[str, Any]
    ) -> tuple[Specialisation, Flat, Names]:
        """As much of `prepare` as the arguments' types and overlaps decide."""
        values, names = self.bind(args, keywords)
        flat = flatten(values)
        known = self._known.get(signature := (flat.kinds, names.keywords))
        if known is None or not known[0].is_current():
            known = self._known[signature] = self._translate(*signature)
        translation, seconds, by_overlap = known
        if captured := translation.captured():
            flat = flatten((*values, *captured))
        overlaps, driver = key = flat.overlaps, driver_for(self.options.device, flat)
        if (specialisation := by_overlap.get(key)) is None:
            with compiling():
                specialisation = Specialisation(
                    translation, overlaps, self.options, driver, seconds
                )
            by_overlap[key] = specialisation
        return specialisation, flat, names

    def prepare(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> Call:
        specialisation, flat, names = self.specialise(args, keywords)
        call = Call(
            specialisation, flat, names, specialisation.races.decide(flat.leaves, compiling)
        )
        require_writable(flat, specialisation.written, call.name_of)
        for warning in call.verdict.warnings:
            warnings.warn(warning, stacklevel=3)
        if specialisation.driver is None:
            return call
        call.visit = Visit(flat, specialisation.driver, specialisation.written)
        return call.on(call.visit.leaves)

    def _translate(
        self, kinds: Any, keywords: tuple[str, ...]
    ) -> tuple[Translation, float, dict[Hashable, Specialisation]]:
        pipeline, options = Pipeline(), self.options
        with compiling():
            translation = pipeline.timed(
                translate,
                self.function,
                kinds,
                keywords,
                strict_float=options.strict_float,
                check_bounds=options.check_bounds,
            )
        return translation, pipeline.timings["translate"], {}


def dispatcher_for(function: Callable[..., Any], options: Options) -> Dispatcher:
    """Shared between transforms, so that `grad(f)(x)` in a loop compiles once."""
    if not callable(function):
        raise TypeError(f"expected a function, got {type(function).__name__}")
    function = unwrap(function)
    return (_recent if isinstance(function, Hashable) else Dispatcher)(function, options)


_recent = lru_cache(RECENT_FUNCTIONS)(Dispatcher)
