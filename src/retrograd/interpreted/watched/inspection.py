"""What `explain` finds out by running an interpreted gradient: its cautions and its profile."""

import copy
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from retrograd.compiler.options import Options
from retrograd.diagnosis.cautions import Caution, Loss, Point, judge
from retrograd.diagnosis.names import leaf_names
from retrograd.diagnosis.profile import LineProfile
from retrograd.dispatch.binding import Binder
from retrograd.interpreted.boundary import floats_in, with_floats
from retrograd.interpreted.call import InterpretedCall
from retrograd.interpreted.watched import timing
from retrograd.interpreted.watched.losses import LossProbes
from retrograd.interpreted.watched.reruns import Reruns
from retrograd.language.position import Position
from retrograd.language.transforms import Argnums
from retrograd.transforms.selection import select_arguments, select_result
from retrograd.trees.kinds import float_leaves


class InterpretedInspection:
    def __init__(
        self, f: Any, args: Sequence[Any], argnums: Argnums, options: Options, definition: Position
    ) -> None:
        self._function, self._definition, self._reruns = f, definition, Reruns(args, {})
        self._make = partial(InterpretedCall, f, argnums=argnums, order=1, options=options)
        call = self._make(args, {})
        self._inputs = select_arguments(call, argnums)
        chosen = self._inputs.argnums
        names = map(str, chosen if isinstance(chosen, tuple) else (chosen,))
        self._kinds = {name: call.arguments[name][0] for name in names}

    def _forward(self, args: Any, keywords: Any) -> Callable[[], Any]:
        return self._reverse_of(self._make(args, keywords))

    def _reverse_of(self, call: InterpretedCall) -> Callable[[], Any]:
        """Unequal weights, so that the derivatives of an array's elements do not cancel."""
        linear = call.linearise(self._inputs, select_result(call), True)
        weights = partial(np.random.default_rng(0).uniform, 0.5, 1.5)
        return partial(linear.apply, list(map(weights, linear.shapes)), "a seed", False)

    def profile(self) -> list[LineProfile]:
        return timing.profile(self._reruns, self._forward, self._definition)

    def cautions(self) -> list[Caution]:
        with self._reruns.again() as given:
            gradient = self._forward(*given)()
        with self._reruns.again() as (args, _):
            values = list(self._floats_in(args))
        names = [
            leaf_names(name, kind)[k]
            for name, kind in self._kinds.items()
            for k in float_leaves(kind)
        ]
        return judge(
            Point(self._definition, names, values, gradient, self._gradient, self._watched)
        )

    def _floats_in(self, args: Any) -> Iterable[Any]:
        given, names = Binder(self._function)(args, {})
        for name, kind in self._kinds.items():
            yield from floats_in(kind, given[names.all.index(name)])

    def _moved(self, args: Any, values: Sequence[Any]) -> InterpretedCall:
        bound, names = Binder(self._function)(args, {})
        given, leaves = dict(zip(names.all, bound, strict=True)), map(copy.copy, values)
        for name, kind in self._kinds.items():
            given[name] = with_floats(kind, given[name], leaves)
        keywords = {name: given.pop(name) for name in names.keywords}
        return self._make(list(given.values()), keywords)

    def _gradient(self, values: Sequence[Any]) -> Any:
        with self._reruns.again() as (args, _):
            return self._reverse_of(self._moved(args, values))()

    def _watched(self, values: Sequence[Any]) -> tuple[Iterable[Loss], frozenset[int]]:
        with self._reruns.again(probes := LossProbes()) as (args, _):
            call = self._moved(args, values)
            return probes.losses(call.inputs, call.outputs)
