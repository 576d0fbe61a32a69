"""A call that looks for NaNs in what its code gives, and then runs it again to trace one.

So a call that has none costs only a copy of its arguments and a look at its results.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from retrograd.autodiff.nested import Step
from retrograd.autodiff.reverse.driver import UNLIMITED, Taping
from retrograd.autodiff.reverse.metering import TapeOverflow
from retrograd.compiler.lock import compiling
from retrograd.compiler.pipeline import Pipeline
from retrograd.compiler.variants import Variant
from retrograd.diagnosis.names import argument_names, element_name
from retrograd.diagnosis.nans import Event, nan_error
from retrograd.diagnosis.tracing import EVENTS_KEPT, Trace
from retrograd.dispatch.call import Call
from retrograd.dispatch.diagnosed.tagged import (
    copied,
    machine_code,
    result_tags,
    tags_for,
)
from retrograd.ir.nodes import Program

_UNSEEN = (
    "No operation made it when the call was run again. It is in memory that was never written, as"
    " from np.empty, or it depends on the order of a sum: try strict_float=True"
)


@dataclass(slots=True)
class CheckedCall(Call):
    recipes: dict[Variant, tuple[tuple[Step, ...], Taping]] = field(default_factory=dict)

    def variant(self, *steps: Step, inner: Taping = UNLIMITED) -> Variant:
        """A trace needs both sweeps in one run, which is what a pullback with no room does."""
        if any(step.taping.split for step in steps):
            raise TapeOverflow
        found = Call.variant(self, *steps, inner=inner)
        self.recipes[found] = steps, inner
        return found

    def run(self, variant: Variant, *args: Any) -> Sequence[Any]:
        known, (steps, inner) = self.specialisation, self.recipes[variant]
        if any(step.marks for step in steps):  # which are NaNs by design
            return Call.run(self, variant, *args)
        before, own = copied(args), known.translation.result_count
        results = Call.run(self, variant, *args)
        watched = {k: results[k] for k in (*range(own), *range(self.result_count, len(results)))}
        # What a function leaves in its arguments is scratch, unless it gives nothing else.
        written = {} if watched else {k: args[k] for k in known.written}
        if any(map(_has_nan, (*watched.values(), *written.values()))):
            with compiling():
                derived, _ = Pipeline().derive(known.races.apply(self.verdict), steps, "cpu", inner)
            names = self._names(len(args))
            inquiry = _Inquiry(derived, before, names, known.options.strict_float)
            if written:
                k = next(k for k, each in written.items() if _has_nan(each))
                raise nan_error(f"`{names[k]}`", inquiry.story(k, is_argument=True))
            k = next(k for k, each in watched.items() if _has_nan(each))
            raise nan_error(self._subject(k, steps, names), inquiry.story(k))
        return results

    def _names(self, count: int) -> list[str]:
        names = argument_names(self.names.all, self.flat.kinds)
        names += ["a global"] * (len(self.flat.leaves) - len(names))
        return names + ["a seed or a tangent"] * (count - len(names))

    def _subject(self, result: int, steps: Sequence[Step], names: Sequence[str]) -> str:
        if result < self.result_count:
            return "the result"
        if steps[0].reverse and (k := result - self.result_count) < len(steps[0].wrt):
            return f"the gradient by `{names[steps[0].wrt[k]]}`"
        return "a second derivative" if steps[1:] else "the tangent"


def _has_nan(value: Any) -> bool:
    return bool(np.isnan(np.asarray(value)).any())


class _Inquiry:
    """Runs the traced code on the arguments as they were, as often as it takes."""

    def __init__(
        self, derived: Program, args: Sequence[Any], names: Sequence[str], strict_float: bool
    ) -> None:
        self.derived, self.args, self.names = derived, args, names
        with compiling():
            self.trace = Trace(derived)
        self.code = machine_code(self.trace.program, strict_float)
        self.bad = [~np.isfinite(each) for each in args]
        counts = [len(self.trace.constants), *(int(each.sum()) for each in self.bad)]
        self.ends = np.cumsum(counts)  # of each one's negative tags
        self.first = 1

    def run(self) -> tuple[dict[int, tuple[Any, Any]], dict[int, tuple[Any, Any]]]:
        """The results and then the arguments that hold floats, each with its tags."""

        def tag(k: int) -> Any:
            numbers = self.ends[k] + np.cumsum(self.bad[k]).reshape(np.shape(self.bad[k]))
            return np.where(self.bad[k], -numbers, 0)

        args, tags = copied(self.args), tags_for(self.derived, self.args, tag)
        _, self.events = log = self.trace.new_log(self.first)
        results = self.code(*args, *tags.values(), *log)
        found = result_tags(self.derived, results)
        return {k: (results[k], found[k]) for k in found}, {k: (args[k], tags[k]) for k in tags}

    def story(self, position: int, is_argument: bool = False) -> list[Event | str]:
        value, tags = self.run()[is_argument][position]
        tag = next(filter(None, np.asarray(tags)[np.isnan(value)].tolist()), 0)
        return list(self._back_from(tag)) or [_UNSEEN]

    def _back_from(self, tag: int) -> Iterator[Event | str]:
        while tag > 0:
            if not self.first <= tag < self.first + EVENTS_KEPT:
                self.first = max(tag - EVENTS_KEPT + 1, 1)
                self.run()
            event, tag = self.trace.event(self.events[tag - self.first])
            yield event
        if tag and -tag <= self.ends[0]:
            yield self.trace.constants[-tag - 1]
        elif tag:
            k = int(np.searchsorted(self.ends, -tag)) - 1
            index = tuple(np.argwhere(self.bad[k])[-tag - self.ends[k] - 1])
            value = np.asarray(self.args[k])[index]
            yield f"It began outside: {element_name(self.names[k], index)} was {value} on entry."
