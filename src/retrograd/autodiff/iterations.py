"""Warns of iterations whose path almost surely has another derivative than their answer.

    while abs(r) > 1e-9: ...   ->   trips = while abs(r) > 1e-9: ...; warn unless trips > 1

One sort stops on a small residual before it has done any work, as from a warm start, so its
derivative has not begun to converge. The other narrows a bracket, and sees what is differentiated
only through comparisons.
"""

from collections.abc import Callable, Iterable, Sequence

from retrograd.analysis.activity import Activity
from retrograd.analysis.nesting import Nesting, is_outside
from retrograd.autodiff.between import Between
from retrograd.autodiff.origins import Origins
from retrograd.autodiff.shadows import running_ops
from retrograd.ir import ops
from retrograd.ir.nodes import FALSE, Const, Op, Program, Value
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import is_float
from retrograd.language.errors import DerivativeWarning

Parts = Callable[[Value], Sequence[Value]]

LOOSEST_TOLERANCE = 1e-3

ADVICE = "; give the answer its derivative with `x = implicit(residual, x, *args)`"
STOPPED = "this loop met its tolerance within one trip, so its derivative has not converged"
SEARCHED = "this search sees what is differentiated only through comparisons"


def warn_of_iterations(program: Program, wrt: Sequence[int], outputs: Sequence[int]) -> Program:
    code = list(running_ops(program))
    loops = [op for op in code if op.code is ops.WHILE or (op.code is ops.FOR and _bracket(op))]
    choices = [x for op in code if op.code in (ops.SELECT, ops.IF) for x in op.results]
    choices = [x for x in choices if is_float(x.type)] if any(map(_is_midpoint, code)) else []
    if not loops and not choices:
        return program
    activity, results = Activity(program, wrt, outputs), [program.main.yields[k] for k in outputs]
    origins = Origins(activity.aliases)
    tolerances, searches = dict[Op, Value](), set[Op]()

    def matters(values: Iterable[Value]) -> bool:
        return any(map(Between(program, values, ()).is_varied, results))

    for end in (x for x in choices if not activity.is_varied(x) and _is_bisected(x, origins)):
        nesting = Nesting(program.functions.values())
        around = nesting.loops(nesting.home[end])
        is_new = len(around) > 1 and searches.isdisjoint(around) and not _bracket(around[0])
        if is_new and _is_steered(end, around[1], activity, origins) and matters([end]):
            searches.add(around[1])  # since the innermost runs over the elements
    for loop in loops:
        ends = _bracket(loop)
        if any(_is_steered(end.next, loop, activity, origins) for end in ends):
            if matters([end.result for end in ends]):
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


def _leaves(start: Iterable[Value], parts: Parts) -> list[Value]:
    """Where following `parts` ends."""
    return [value for value, found in _reached(start, parts).items() if not found]


def _reached(start: Iterable[Value], parts: Parts) -> dict[Value, Sequence[Value]]:
    found, pending = dict[Value, Sequence[Value]](), list(start)
    while pending:
        if (value := pending.pop()) not in found:
            found[value] = parts(value)
            pending += found[value]
    return found


def _halved(value: Value) -> Value | None:
    """What it is half of."""
    op = value.op
    if op is None or op.code not in (ops.MUL, ops.DIV) or not is_float(value.type):
        return None
    for whole, factor in (op.args, op.args[::-1])[: 1 + (op.code is ops.MUL)]:
        if isinstance(factor, Const) and factor.value == (0.5 if op.code is ops.MUL else 2):
            return whole
    return None


def _is_midpoint(op: Op) -> bool:
    whole = _halved(op.result) if op.code in (ops.MUL, ops.DIV) else None
    return whole is not None and whole.op is not None and whole.op.code is ops.ADD


def _is_bisected(end: Value, origins: Origins) -> bool:
    """Whether a choice may give a midpoint that it is itself an end of, by way of memory."""

    def parts(value: Value) -> Sequence[Value]:
        return [whole] if (whole := _halved(value)) else origins.terms(value)

    middles = (x for x in _reached([end], parts) if x.op is not None and _is_midpoint(x.op))
    return end in _reached(middles, parts)


def _bracket(loop: Op) -> list[ops.Carried]:
    """Floats, each of which stays or becomes a fixed mixture of them all. There are two or more,
    or else one and a width that is always halved."""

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
    widths = {each.param for each in floats if _halved(each.next) is each.param}
    return ends if len(ends) > 1 or any(sources[each.param] & widths for each in ends) else []


def _tests(conditions: Iterable[Value]) -> list[Op]:
    """The comparisons of floats that truth values are made of."""

    def parts(value: Value) -> Sequence[Value]:
        is_logic = value.op is not None and value.op.code in (ops.AND, ops.OR, ops.NOT)
        return value.op.args if value.op is not None and is_logic else _choices(value)

    made = (value.op for value in _leaves(conditions, parts))
    return [op for op in made if op and op.code in (ops.LT, ops.LE) and is_float(op.args[0].type)]


def _is_steered(value: Value, loop: Op, activity: Activity, origins: Origins) -> bool:
    """Whether a choice that gives it tests what the loop makes of something differentiated."""

    def parts(value: Value) -> Sequence[Value]:
        if (op := value.op) is None or is_outside(value, loop):
            return ()
        if op.code is ops.LOAD:
            return [write.args[1] for write in origins.all_writes(op) if write.code is ops.STORE]
        return _choices(value) or op.args

    tests = [x for each in _reached([value], lambda x: _choices(x)[1:]) for x in _choices(each)[:1]]
    return any(is_float(x.type) and activity.is_varied(x) for x in _reached(tests, parts))


def _tolerance(loop: Op, activity: Activity, origins: Origins) -> Value | None:
    """What the loop compares the size of something differentiated with, to know when to stop.

    A bound such as `atol + rtol * abs(x)` is known by its first fixed factor.
    """

    def factors(value: Value) -> Sequence[Value]:
        is_made = value.op is not None and value.op.code in (ops.ADD, ops.MUL, ops.FMA)
        return value.op.args if value.op and is_made and not is_outside(value, loop) else ()

    def is_tight(bound: Value) -> bool:
        return not isinstance(bound, Const) or 0 < bound.value <= LOOSEST_TOLERANCE

    for test in _tests(loop.regions[0].yields[:1]):
        for size, bound in (test.args, test.args[::-1]):
            fixed = [x for x in _leaves([bound], factors) if is_outside(x, loop) and is_tight(x)]
            is_measured = fixed and not is_outside(size, loop) and activity.is_varied(size)
            if is_measured and _is_size(size, origins):
                return fixed[0]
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
