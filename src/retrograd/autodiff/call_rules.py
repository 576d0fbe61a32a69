"""Differentiates an `opaque` op by calling its rules. See Note [Opaque calls].

y = opaque(x; solve)   ->   y = opaque(x; solve); dy = call(x, y, dx; its rule)
"""

from collections.abc import Callable, Sequence

from retrograd.analysis.activity import Activity
from retrograd.analysis.aliases import Aliases
from retrograd.analysis.dependence.loops import Dependence
from retrograd.analysis.flow import alone
from retrograd.analysis.nesting import use_counts
from retrograd.analysis.overwrites import Overwrites, exposed
from retrograd.autodiff.muting import muted
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import Op, Program, Region, Value, const, types_of, zero
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import BOOL, Array, element_of


def is_differentiated(op: Op, activity: Activity) -> bool:
    if op.code is not ops.OPAQUE_CALL:
        return False
    ends = ops.varied(op), op.results
    return all(any(map(activity.is_active, values)) for values in ends)


def keep_for_rules(
    program: Program, wrt: Sequence[int], outputs: Sequence[int], reusable: bool
) -> Program:
    """Copy the memory that a reverse rule will read, if something may change it first."""
    if not any(op.code is ops.OPAQUE_CALL for op in program.walk()):
        return program
    return program.map(_Keeper(program, Activity(program, wrt, outputs), reusable).function)


class _Keeper(Rewriter):
    def __init__(self, program: Program, activity: Activity, reusable: bool) -> None:
        super().__init__()
        self.program, self.activity = program, activity
        self.aliases = aliases = activity.aliases
        self.overwrites = Overwrites(Dependence(program, aliases), reusable)
        writes = (aliases.written(op) for op in program.walk() if not op.regions)
        self.changeable = frozenset().union(*writes, exposed(program, aliases) if reusable else ())

    def rewrite(self, op: Op) -> Sequence[Value]:
        if not is_differentiated(op, self.activity):
            return self.copy(op)
        b, args = self.b, self.each(op.args)
        read = _read_by(self.program.functions[op.attr.vjp], op)
        for k, arg in enumerate(op.args):
            if arg in read and self.overwrites.changes_after(op, arg):
                args[k] = b.coerce(b.copy(args[k]), arg.type)
        results = b.emit_all(op.code, *args, attr=op.attr)
        return [
            b.copy(new) if old in read and self.aliases.sites(old) & self.changeable else new
            for old, new in zip(op.results, results, strict=True)
        ]


def _read_by(rule: Region, op: Op) -> set[Value]:
    uses = use_counts(rule)
    pairs = zip((*op.args, *op.results), rule.params, strict=False)
    return {value for value, param in pairs if uses[param]}


def apply_rule(
    b: Builder,
    activity: Activity,
    op: Op,
    primal: Callable[[Value], Value],
    derivatives: Sequence[Value],
    reverse: bool,
) -> list[tuple[Value, Value]]:
    """Call a rule, once for each lane. Gives what it finds for each active value, in new memory."""
    name, program = op.attr.vjp if reverse else op.attr.jvp, activity.aliases.program
    rule, varied = program.functions[name], ops.varied(op)
    read = _read_by(rule, op)
    given = [primal(v) if v in read else zero(v.type) for v in (*op.args, *op.results)]
    # A user's rule may work in its residuals, which other lanes and sweeps will need again.
    written = Aliases(alone(program, name)).written_params() if op.attr.raises else []
    flags = [const(activity.is_active(arg), BOOL) for arg in varied]
    targets = varied if reverse else ops.differentiable(op.results)
    wanted = [k for k, target in enumerate(targets) if activity.is_active(target)]

    def call(derivatives: Sequence[Value]) -> list[Value]:
        own = (b.copy(v) if k in written else v for k, v in enumerate(given))
        args = map(b.coerce, (*own, *derivatives, *flags), types_of(rule.params))
        with muted(b, program, name):
            found = b.call(name, list(args), types_of(rule.yields))
        return [found[k] for k in wanted]

    lanes, targets = element_of(derivatives[0].type).lanes, [targets[k] for k in wanted]
    if lanes == 1:
        return list(zip(targets, call(derivatives), strict=True))
    sources = [b.in_memory(each) for each in derivatives]
    joined = [b.alloc(element_of(v.type).with_lanes(lanes), b.shape(primal(v))) for v in targets]

    def like(value: Value, array: Value) -> Value:
        return array if isinstance(value.type, Array) else b.load(array, ())

    def each_lane(lane: Value) -> None:
        inputs = (b.copy(b.emit(ops.LANE, source, lane)) for source in sources)
        for whole, part in zip(joined, call(list(map(like, derivatives, inputs))), strict=True):
            b.copy_into(b.emit(ops.LANE, whole, lane), part)

    b.for_loop(lanes, (), each_lane)
    return list(zip(targets, map(like, targets, joined), strict=True))
