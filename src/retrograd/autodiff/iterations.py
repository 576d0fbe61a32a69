"""Warns of iterations whose path almost surely has another derivative than their answer.

One sort stops on a small residual before it has done any work, as from a warm start, so its
derivative has not begun to converge. The other narrows a bracket, and sees what is differentiated
only through comparisons.
"""

from collections.abc import Callable, Iterable, Sequence

from retrograd.analysis.activity import Activity
from retrograd.analysis.nesting import is_outside
from retrograd.autodiff.between import Between
from retrograd.autodiff.origins import Origins
from retrograd.autodiff.shadows import called_functions
from retrograd.ir import ops
from retrograd.ir.nodes import FALSE, Const, Op, Program, Value
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import is_float
from retrograd.language.errors import DerivativeWarning

LOOSEST_TOLERANCE = 1e-3

ADVICE = "; give the answer its derivative with `x = implicit(residual, x, *args)`"
STOPPED = "this loop met its tolerance within one trip, so its derivative has not converged"
SEARCHED = "this search sees what is differentiated only through comparisons"


def warn_of_iterations(program: Program, wrt: Sequence[int], outputs: Sequence[int]) -> Program:
    code = (op for name in called_functions(program) for op in program.functions[name].walk())
    loops = [op for op in code if op.code is ops.WHILE or (op.code is ops.FOR and _bracket(op))]
    if not loops:
        return program
    activity, results = Activity(program, wrt, outputs), [program.main.yields[k] for k in outputs]
    origins = Origins(activity.aliases)
    tolerances, searches = dict[Op, Value](), set[Op]()
    for loop in loops:
        ends = _bracket(loop)
        if any(_is_steered(end.next, activity) for end in ends):
            if any(map(Between(program, [end.result for end in ends], ()).is_varied, results)):
                searches.add(loop)
        elif loop.code is ops.WHILE and (tolerance := _tolerance(loop, activity, origins)):
            written = activity.aliases.written(loop) & activity.aliases.reachable(
                loop.regions[0].free_values()
            )
            if any(map(activity.is_active, (*loop.results, *written))):
                tolerances[loop] = tolerance
    if not tolerances and not searches:
        return program
    return program.map(_Warner(tolerances, searches).function)


def _choices(value: Value) -> tuple[Value, ...]:
    """The condition and the two alternatives, if a `select` or an `if` gives the value."""
    op = value.op
    if op is not None and op.code is ops.IF:
        return op.args[0], *(arm.yields[op.results.index(value)] for arm in op.regions)
    return op.args if op is not None and op.code is ops.SELECT else ()


def _leaves(start: Iterable[Value], parts: Callable[[Value], Sequence[Value]]) -> list[Value]:
    """Where following `parts` ends."""
    seen, ends = dict.fromkeys(start), []
    pending = list(seen)
    while pending:
        found = parts(value := pending.pop())
        ends += [] if found else [value]
        pending += (part for part in found if part not in seen)
        seen.update(dict.fromkeys(found))
    return ends


def _bracket(loop: Op) -> list[ops.Carried]:
    """Two or more floats, each of which stays or becomes a fixed mixture of them all."""

    def parts(value: Value) -> Sequence[Value]:
        op = value.op
        if op is None or is_outside(value, loop):
            return ()
        if op.code in (ops.MUL, ops.DIV, ops.FMA):
            varying = [arg for arg in op.args[:2] if not is_outside(arg, loop)]
            return [*varying, *op.args[2:]] if len(varying) == 1 else ()
        return op.args if op.code in (ops.ADD, ops.SUB, ops.NEG) else _choices(value)[1:]

    def may_stay(each: ops.Carried) -> bool:
        options = _leaves([each.next], lambda value: _choices(value)[1:])
        return each.param in options and len(options) > 1

    floats = [each for each in ops.carried(loop) if is_float(each.param.type)]
    ends = list(filter(may_stay, floats))
    sources = {each.param: set(_leaves([each.next], parts)) for each in ends}
    params = {each.param for each in floats}
    ends = [each for each in ends if sources[each.param] <= params and len(sources[each.param]) > 1]
    return ends if len(ends) > 1 else []


def _tests(conditions: Iterable[Value]) -> list[Op]:
    """The comparisons of floats that truth values are made of."""

    def parts(value: Value) -> Sequence[Value]:
        is_logic = value.op is not None and value.op.code in (ops.AND, ops.OR, ops.NOT)
        return value.op.args if value.op is not None and is_logic else _choices(value)

    made = (value.op for value in _leaves(conditions, parts))
    return [op for op in made if op and op.code in (ops.LT, ops.LE) and is_float(op.args[0].type)]


def _is_steered(value: Value, activity: Activity) -> bool:
    """Whether a choice that gives it compares something differentiated."""
    if not (choice := _choices(value)):
        return False
    compared = (arg for test in _tests(choice[:1]) for arg in test.args)
    return any(map(activity.is_varied, compared)) or any(
        _is_steered(v, activity) for v in choice[1:]
    )


def _tolerance(loop: Op, activity: Activity, origins: Origins) -> Value | None:
    """What the loop compares the size of something differentiated with, to know when to stop."""
    for test in _tests(loop.regions[0].yields[:1]):
        for size, bound in (test.args, test.args[::-1]):
            is_fixed = is_outside(bound, loop) and not is_outside(size, loop)
            is_loose = isinstance(bound, Const) and not 0 < bound.value <= LOOSEST_TOLERANCE
            if is_fixed and not is_loose and activity.is_varied(size) and _is_size(size, origins):
                return bound
    return None


def _is_size(value: Value, origins: Origins) -> bool:
    """Whether it is made of absolute values, roots or products, by sums, ratios and maxima."""

    def parts(value: Value) -> Sequence[Value]:
        op = value.op
        if op is not None and op.code in (ops.MAX, ops.MAXIMUM, ops.DIV):
            return op.args[: 1 + (op.code is not ops.DIV)]
        return origins.terms(value)

    def is_size(op: Op | None) -> bool:
        is_square = op is not None and op.code in (ops.MUL, ops.FMA) and op.args[0] is op.args[1]
        return is_square or (op is not None and op.code in (ops.ABS, ops.SQRT, ops.HYPOT))

    return all(isinstance(leaf, Const) or is_size(leaf.op) for leaf in _leaves([value], parts))


class _Warner(Rewriter):
    def __init__(self, tolerances: dict[Op, Value], searches: set[Op]) -> None:
        super().__init__()
        self.tolerances, self.searches = tolerances, searches

    def rewrite(self, op: Op) -> Sequence[Value]:
        b, results = self.b, self.copy(op)
        if op in self.searches:
            b.check(FALSE, DerivativeWarning, SEARCHED + ADVICE)
        elif op in self.tolerances:
            is_loose = b.emit(ops.LT, LOOSEST_TOLERANCE, self[self.tolerances[op]])
            is_sound = b.emit(ops.OR, b.emit(ops.LT, 1, results[0]), is_loose)
            b.check(is_sound, DerivativeWarning, STOPPED + ADVICE)
        return results
