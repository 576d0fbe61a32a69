"""Forward mode: tangents of a function, and of its gradient."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from retrograd.api.selection import Selection, select_arguments, select_result, select_scalar_result
from retrograd.autodiff.reverse.driver import Taping
from retrograd.compiler.options import options_for
from retrograd.compiler.pipeline import Step
from retrograd.dispatch.budget import within_budget
from retrograd.dispatch.call import Call
from retrograd.dispatch.dispatcher import dispatcher_for
from retrograd.dispatch.lanes import in_groups, map_lanes, width_for
from retrograd.dispatch.shadows import Groups, make_shadows, shadow_groups
from retrograd.language.transforms import Argnums, transform


class Pushforward:
    """Tangents of a call's `output`; or, given `seeds` for that, of its gradient by `inputs`."""

    def __init__(
        self, call: Call, inputs: Selection, output: Selection, seeds: Sequence[Any] | None = None
    ) -> None:
        self.call, self.inputs, self.output, self.seeds = call, inputs, output, seeds
        self.results: Sequence[Any] = ()

    def run(self, tangents: Sequence[Any], width: int = 1, final: bool = True) -> list[Any]:
        """Only the `final` run is made on the caller's own arrays."""
        call = self.call if final else self.call.dry_run()
        count = len(call.specialisation.translation.program.main.yields)
        if self.seeds is None:
            varied, results = self.output, self._attempt(call, tangents, width, None)
        else:
            attempt = partial(self._attempt, call, tangents, width)
            varied, results = self.inputs, within_budget(call, attempt, copies=1 + width)
        self.results = results[:count]
        return varied.typed(results[len(results) - len(varied.leaves) :])

    def _attempt(
        self, call: Call, tangents: Sequence[Any], width: int, taping: Taping | None
    ) -> Sequence[Any]:
        known, wrt, args = call.specialisation, self.inputs.leaves, list(call.flat.leaves)
        aliased: Groups = known.aliased
        if taping is None:
            variant = call.variant(Step(False, wrt, self.output.leaves, width))
        else:
            count = len(known.translation.program.main.yields)
            gradient = Step(True, wrt, self.output.leaves, 1, taping)
            variant = call.variant(
                gradient, Step(False, wrt, tuple(range(count, count + len(wrt))), width)
            )
            shadowed = variant.shadowed[0]
            shadows = make_shadows(args, shadowed, aliased)
            aliased = [*aliased, *shadow_groups(aliased, shadowed, len(args))]
            args += [*shadows, *self.output.operands(self.seeds or ())]
            tangents = [each.copy() for each in tangents]  # a failed attempt may overwrite them
        given = dict(zip(wrt, self.inputs.operands(tangents), strict=True))
        args += make_shadows(args, variant.shadowed[-1], aliased, width, given)
        return variant.function()(*args)

    def run_all(
        self, batch: Callable[[int, int], Sequence[Any]], count: int, final: bool = True
    ) -> list[Any]:
        width = width_for(self.call, count)
        return map_lanes(
            lambda group, last: self.run(group, width, final and last), batch, count, width
        )

    def finish(self) -> Any:
        return self.call.finish(self.results)


@transform
def jvp(
    f: Callable[..., Any],
    args: Sequence[Any],
    tangents: Sequence[Any],
    batched: bool = False,
    **options: Any,
) -> tuple[Any, Any]:
    """`(f(*args), tangent)`. A tangent of None marks a constant.

    With `batched`, the tangents and the result's tangent have a leading lane axis.
    """
    if not all(isinstance(each, tuple | list) for each in (args, tangents)) or len(args) != len(
        tangents
    ):
        raise TypeError("jvp takes a tuple of arguments, and a tuple of as many tangents")
    call = dispatcher_for(f, options_for(f, options)).prepare(tuple(args), {})
    varied = {k: tangent for k, tangent in enumerate(tangents) if tangent is not None}
    inputs, output = select_arguments(call, tuple(varied)), select_result(call)
    given = inputs.checked(varied.values(), call.shapes(inputs.leaves), "tangent", batched)
    push = Pushforward(call, inputs, output)
    if batched:
        found = push.run_all(*in_groups(given))
    else:
        found = output.operands([each.copy() for each in push.run(given)])
    return push.finish(), output.shaped(found)


@transform
def hvp(
    f: Callable[..., Any], args: Sequence[Any], vector: Any, argnums: Argnums = 0, **options: Any
) -> Any:
    """The Hessian of `f`'s scalar result by `argnums`, times a `vector` of their shape."""
    call = dispatcher_for(f, options_for(f, options)).prepare(tuple(args), {})
    inputs, output = select_arguments(call, argnums), select_scalar_result(call)
    given = inputs.checked(vector, call.shapes(inputs.leaves), "vector", False)
    push = Pushforward(call, inputs, output, output.typed([1.0]))
    product = push.run(given)
    push.finish()
    return inputs.shaped(inputs.operands(product))
