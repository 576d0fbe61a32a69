"""A translation on its way to machine code, for one device and one overlap of its arguments."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from functools import partial

from retrograd.analysis.aliases import Aliases
from retrograd.autodiff.nested import Step
from retrograd.autodiff.reverse.driver import Taping
from retrograd.compiler.lock import compiling
from retrograd.compiler.options import Options
from retrograd.compiler.pipeline import Compilation, Pipeline
from retrograd.compiler.variants import Variant
from retrograd.frontend import Translation
from retrograd.ir import ops
from retrograd.races.check import Verdict
from retrograd.runtime.cuda.driver import Driver


class Specialisation:
    """A race-checked program, and the variants of it that calls have asked for."""

    def __init__(
        self,
        name: str,
        translation: Translation,
        overlaps: tuple[tuple[int, ...], ...],
        options: Options,
        driver: Driver | None,
        timings: Mapping[str, float],
    ) -> None:
        self.name, self.translation, self.driver = name, translation, driver
        self.options = replace(options, device=driver.name if driver else "cpu")
        self.over_budget: set[Hashable] = set()  # the sizes of call whose tapes exceed the budget
        self.guessing = driver is None  # until a call shows a guess to be wrong
        self._source = replace(translation.program, overlaps=overlaps)
        self._checked = Pipeline(timings)
        with self._checked.compiling(name):
            self.races = self._checked.check(self._source)
        self.written = Aliases(replace(self.races.program, overlaps=())).written_params()
        # The groups of arguments that share memory, and of which one is written.
        self.aliased = [group for group in overlaps if not set(group).isdisjoint(self.written)]
        self.has_gradients = any(op.code is ops.GRADIENT for op in self.races.program.walk())
        self._variants: dict[Hashable, Variant] = {}

    def variant(self, verdict: Verdict, steps: tuple[Step, ...], inner: Taping) -> Variant:
        key = verdict, steps, inner
        if (found := self._variants.get(key)) is None:
            choices = verdict.serial, steps, inner, self.options
            with compiling():
                found = self._variants[key] = self._variants.get(key) or Variant(
                    self._source, choices, partial(self._compile, *key)
                )
        return found

    def _compile(
        self, verdict: Verdict, steps: tuple[Step, ...], inner: Taping, reuse: bool
    ) -> Compilation:
        pipeline = Pipeline(self._checked.timings)
        with pipeline.compiling(f"the derivative of {self.name}" if steps else self.name):
            checked = self.races.apply(verdict)
            return pipeline.compile(checked, steps, inner, self.options, self.driver, reuse)
