"""Makes a user's rule serve either mode.

A rule is linear in the derivatives that it takes. So the rule for the other mode is the gradient,
by those, of its result's inner product with the other mode's derivatives.
"""

from collections.abc import Sequence
from dataclasses import replace

from retrograd.analysis.activity import Activity
from retrograd.autodiff.slopes import plus
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import Op, Program, Region, Value, types_of, zero
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import F64, Array


def adapt_rules(program: Program, mode: str, wrt: Sequence[int], outputs: Sequence[int]) -> Program:
    """Give every active custom op a rule of `mode`. This may ask for more derivatives."""
    customs = [op for op in program.walk() if op.code is ops.CUSTOM]
    if not customs:
        return program
    activity = Activity(program, wrt, outputs)
    adapter = _Adapter(program, mode, activity)
    functions = program.map(adapter.function).functions
    return replace(program, functions={**functions, **adapter.added})


class _Adapter(Rewriter):
    def __init__(self, program: Program, mode: str, activity: Activity) -> None:
        super().__init__()
        self.program = program
        self.mode = mode
        self.activity = activity
        self.added: dict[str, Region] = {}

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.code is not ops.CUSTOM or not any(map(self.activity.is_active, op.results)):
            return self.copy(op)
        attr, args = op.attr, self.each(op.args)
        if attr.mode != self.mode:
            attr = replace(attr, mode=self.mode, rule=f"{attr.rule}.transposed")
            if attr.rule not in self.program.functions:
                self.added[f"{attr.rule}.paired"] = self.paired(op)
                self.added[attr.rule] = self.transposed(op, f"{attr.rule}.paired")
        if self.mode == "vjp":  # the rule runs later, on the arguments as they are now
            args = [self.preserved(arg) for arg in op.args]
        return self.b.emit_all(op.code, *args, attr=attr)

    def preserved(self, arg: Value) -> Value:
        aliases, main = self.activity.aliases, self.program.main
        writes = (op for op in self.program.walk() if not op.regions)
        changeable = aliases.reachable(main.yields).union(*map(aliases.written, writes))
        if isinstance(arg.type, Array) and aliases.sites(arg) & changeable:
            return self.b.coerce(self.b.copy(self[arg]), arg.type)
        return self[arg]

    def paired(self, op: Op) -> Region:
        """(arguments, derivatives in, weights) -> the rule's results, weighted and summed."""
        rule = self.program.functions[op.attr.rule]
        b = Builder(types_of((*rule.params, *rule.yields)), op.at)
        count = len(rule.params)
        results = b.call(op.attr.rule, b.params[:count], types_of(rule.yields))
        total = b.alloc(F64, [], zeroed=True)

        def add(result: Value, weight: Value) -> None:
            product = b.emit(ops.SCALE, b.coerce(weight, F64), b.coerce(result, F64))
            b.store(total, plus(b, b.load(total, []), product), [])

        for result, weight in zip(results, b.params[count:], strict=True):
            if isinstance(result.type, Array):
                b.for_each(b.shape(result), lambda at: add(b.load(result, at), b.load(weight, at)))  # noqa: B023
            else:
                add(result, weight)
        return b.finish([b.load(total, [])])

    def transposed(self, op: Op, paired: str) -> Region:
        rule, count = self.program.functions[op.attr.rule], len(op.args)
        b = Builder(types_of((*rule.params[:count], *rule.yields)), op.at)
        args, weights = b.params[:count], b.params[count:]
        shaped = args if op.attr.mode == "jvp" else b.call(op.attr.name, args, op.attr.results)
        types = types_of(rule.params[count:])
        origin = [
            b.coerce(b.alloc(type.element, b.shape(like), zeroed=True), type)
            if isinstance(type, Array)
            else zero(type)
            for like, type in zip(ops.differentiable(shaped), types, strict=True)
        ]
        request = ops.Derivative(paired, (F64, *types), tuple(range(count, len(rule.params))))
        return b.finish(b.emit_all(ops.GRADIENT, *args, *origin, *weights, attr=request)[1:])
