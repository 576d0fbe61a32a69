"""What `explain` finds out by running a compiled gradient: its tapes, cautions and profile."""

import operator
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, fields
from functools import partial, reduce
from typing import Any

import numpy as np

from retrograd.autodiff.reverse.driver import UNLIMITED
from retrograd.compiler.lock import compiling
from retrograd.compiler.passes import TIDY
from retrograd.compiler.pipeline import Pipeline
from retrograd.compiler.variants import Variant
from retrograd.diagnosis.cautions import Caution, Loss, Point, flat_inputs, judge
from retrograd.diagnosis.ledger import Ledger
from retrograd.diagnosis.line_table import LinedCode
from retrograd.diagnosis.losses import Watch, bit_of, inputs_in
from retrograd.diagnosis.names import argument_names
from retrograd.diagnosis.profile import LineProfile, Shares, line_profiles, repeated, scaled
from retrograd.diagnosis.sampling import Sampler
from retrograd.dispatch.budget import evaluate, output_shapes
from retrograd.dispatch.call import Call
from retrograd.dispatch.derivatives.eager import EagerCall
from retrograd.dispatch.derivatives.reverse import run_gradient
from retrograd.dispatch.derivatives.values import as_arrays, as_operands
from retrograd.dispatch.diagnosed.tagged import (
    copied,
    machine_code,
    result_tags,
    tags_for,
)
from retrograd.dispatch.shadows import ARRAYS, make_shadows, with_copies
from retrograd.language.position import Position
from retrograd.language.transforms import Argnums
from retrograd.optimize.lower_ad_ops import lower_to_primitives
from retrograd.runtime.cuda.arrays import DeviceArray, upload
from retrograd.transforms.selection import select_arguments, select_result


class Inspection:
    """Runs the gradient once, and keeps a copy of the arguments for later questions."""

    def __init__(self, call: Call, argnums: Argnums, definition: Position) -> None:
        call.journal.mute()
        eager, leaves = EagerCall(call), call.flat.leaves
        self.inputs, self.output = select_arguments(eager, argnums), select_result(eager)
        arrays = [k for k, leaf in enumerate(leaves) if isinstance(leaf, ARRAYS)]
        kept = with_copies(leaves, arrays, call.specialisation.aliased)
        self.call = eager.varying(self.inputs).on(kept)
        self.definition, self.strict_float = definition, call.specialisation.options.strict_float
        # Unequal weights, so that the derivatives of an array's elements do not cancel.
        weights = partial(np.random.default_rng(0).uniform, 0.5, 1.5)
        seeds = as_arrays(list(map(weights, output_shapes(call, self.output))), self.output.types)
        self.seeds = as_operands(seeds, self.output.types)
        self.variant, results = self._run(self.call)
        self.gradient, self.tape_bytes = self._gradient_in(results), results[-1]

    def _run(self, call: Call) -> tuple[Variant, Sequence[Any]]:
        return run_gradient(call.dry_run(), self.inputs, self.output, self.seeds, measured=True)

    def _gradient_in(self, results: Sequence[Any]) -> list[Any]:
        return list(map(np.asarray, results[self.call.result_count : -1]))

    def cautions(self) -> list[Caution]:
        call, wrt = self.call, self.inputs.leaves
        primal, flat = call.specialisation.races.apply(call.verdict), flat_inputs(self.gradient)
        with compiling():
            watch = Watch(primal, wrt, self.output.leaves, with_drops=bool(flat))
            if not watch.new_log().size and not flat:
                return []
            tagged, _ = Pipeline().derive(watch.program, (), "cpu", UNLIMITED)
        code = machine_code(tagged, self.strict_float)

        def watched(values: Sequence[Any]) -> tuple[Iterable[Loss], frozenset[int]]:
            args, log = copied(self._moved(values).flat.leaves), watch.new_log()
            tags = tags_for(primal, args, lambda k: bit_of(wrt.index(k)) if k in wrt else 0)
            found = result_tags(primal, code(*args, *tags.values(), log))
            reached = (int(np.bitwise_or.reduce(found[k], axis=None)) for k in self.output.leaves)
            return watch.losses(log), inputs_in(reduce(operator.or_, reached, 0), len(wrt))

        def gradient_at(values: Sequence[Any]) -> list[Any]:
            with warnings.catch_warnings(action="ignore"):
                return self._gradient_in(self._run(self._moved(values))[1])

        names, leaves = argument_names(call.names.all, call.flat.kinds), call.flat.leaves
        own = [names[k] for k in wrt], [np.asarray(leaves[k])[()] for k in wrt]
        return judge(Point(self.definition, *own, self.gradient, gradient_at, watched))

    def _moved(self, values: Sequence[Any]) -> Call:
        leaves = list(self.call.flat.leaves)
        for k, value in zip(self.inputs.leaves, values, strict=True):
            old, new = leaves[k], np.array(value, order="C")
            if isinstance(old, DeviceArray):
                (leaves[k],) = upload(old.stream, [new])
            else:
                leaves[k] = new if isinstance(old, np.ndarray) else value
        return self.call.on(leaves)

    def profile(self) -> list[LineProfile]:
        def run(call: Call) -> Any:
            return run_gradient(call, self.inputs, self.output, self.seeds)

        return line_profiles(_seconds(self.call, run, self.definition), self._tapes())

    def _tapes(self) -> Counter[Position]:
        if not self.tape_bytes:
            return Counter()
        with compiling():
            ledger = Ledger(self.variant.compilation.derivatives[-1].program)
            program = Pipeline().run([lower_to_primitives, *TIDY], ledger.program)
        args, rows = copied(self.call.flat.leaves), ledger.new_rows()
        shadows = make_shadows(args, self.variant.shadowed[0], self.call.specialisation.aliased)
        machine_code(program, self.strict_float)(*args, *shadows, *self.seeds, rows)
        return ledger.by_line(rows)


def profile_of_value(call: Call, definition: Position) -> list[LineProfile]:
    call.journal.mute()
    return line_profiles(_seconds(call, evaluate, definition), Counter())


@dataclass(slots=True)
class _SampledCall(Call):
    """Runs, in place of each variant, a twin that has a line table."""

    marker: int = 0
    twins: dict[Variant, LinedCode] = field(default_factory=dict)  # the latest last

    def run(self, variant: Variant, *args: Any) -> Sequence[Any]:
        if (twin := self.twins.pop(variant, None)) is None:
            with compiling():
                twin = LinedCode(variant.compilation.pieces, self.marker)
        self.twins[variant] = twin
        return next(iter(twin.functions.values()))(*args)


def _seconds(call: Call, run: Callable[[Call], Any], definition: Position) -> Shares:
    if call.transfer:
        raise ValueError("a profile is of code for the CPU; pass device='cpu', and NumPy arrays")
    sampler = Sampler()
    same = {each.name: getattr(call, each.name) for each in fields(Call)}
    sampled = _SampledCall(**same, marker=sampler.marker)

    def unsampled() -> float:
        """Signals slow a call, so its total is taken without them."""
        fresh, start = call.dry_run(), time.perf_counter()
        run(fresh)
        return time.perf_counter() - start

    with warnings.catch_warnings(action="ignore"):
        run(sampled.dry_run())  # which also settles whether it needs checkpoints
        *_, twin = sampled.twins.values()
        shares = sampler.shares(twin, lambda: partial(run, sampled.dry_run()), definition)
        return scaled(shares, repeated(unsampled))
