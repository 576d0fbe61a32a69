"""Chooses the rule that one derivative will use for each custom op, in either mode.

A rule is linear in the derivatives that it takes, so its gradient by those is its transpose: the
rule for the other mode. The chosen op wraps the user's, which the next derivative finds intact.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from retrograd.analysis.activity import Activity
from retrograd.analysis.flow import reachable_functions
from retrograd.autodiff.nested import adopt, alone
from retrograd.autodiff.shadows import called_functions
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import Op, Program, Value, types_of, zero
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import Array, is_float
from retrograd.language.errors import CompileError

_LINEAR = {ops.ADD, ops.SUB, ops.NEG, ops.MUL, ops.FMA, ops.DIV, ops.SCALE, ops.ABSORB}
_LINEAR |= {ops.SELECT, ops.CONVERT}


def adapt_rules(program: Program, mode: str, wrt: Sequence[int], outputs: Sequence[int]) -> Program:
    """Give every active custom op a rule of `mode`. This may ask for more derivatives."""
    if not any(op.code is ops.CUSTOM for op in program.walk()):
        return program
    program = _as_calls(program, {op for op in program.walk() if _was_chosen(op)})
    chooser = _Chooser(program, mode, Activity(program, wrt, outputs))
    for name in called_functions(program):
        chooser.functions[name] = chooser.function(program.functions[name])
    return replace(program, functions=chooser.functions)


class _Chooser(Rewriter):
    def __init__(self, program: Program, mode: str, activity: Activity) -> None:
        super().__init__()
        self.program = program
        self.mode = mode
        self.activity = activity
        self.functions = dict(program.functions)
        self.chosen: dict[ops.CustomRule, ops.CustomRule] = {}

    def rewrite(self, op: Op) -> Sequence[Value]:
        is_active = self.activity.is_active
        if op.code is not ops.CUSTOM or not (
            any(map(is_active, op.args)) and any(map(is_active, op.results))
        ):
            return self.copy(op)
        if op.attr.deferred_error:
            raise CompileError(op.attr.deferred_error)
        if any(is_active(op.args[k]) for k in op.attr.hidden_args):
            raise CompileError(
                "a function with a custom rule depends on a value that is being differentiated, "
                "through a closure, an outside array or nondiff_argnums, where the rule cannot see",
                op.at,
                hint="pass the value as an ordinary argument, or through stop_gradient",
            )
        if op.attr not in self.chosen:
            self.chosen[op.attr] = self.choose(op)
        # A reverse rule runs later, on the arguments as they are now.
        args = map(self.preserved, op.args) if self.mode == "vjp" else self.each(op.args)
        return self.b.emit_all(op.code, *args, attr=self.chosen[op.attr])

    def choose(self, op: Op) -> ops.CustomRule:
        """The op and its rule get functions of their own, which no other choice can touch."""
        b = Builder(types_of(op.args), op.at)
        wrapper = b.finish(b.emit_all(op.code, *b.params, attr=op.attr))
        everything = {**self.program.functions, "chosen": wrapper}
        name = adopt(self.functions, alone(Program(everything, "chosen"), "chosen"), "function")
        rule = alone(self.program, op.attr.rule)
        if op.attr.mode != self.mode:
            rule = _transposed(op, _linear(op, rule), self.program)
        rule_name = adopt(self.functions, rule, self.mode)
        return ops.CustomRule(name, op.attr.results, self.mode, rule_name, chosen=True)

    @cached_property
    def changeable(self) -> frozenset[Value]:
        aliases, writes = (
            self.activity.aliases,
            (op for op in self.program.walk() if not op.regions),
        )
        return aliases.reachable(self.program.main.yields).union(*map(aliases.written, writes))

    def preserved(self, arg: Value) -> Value:
        if isinstance(arg.type, Array) and self.activity.aliases.sites(arg) & self.changeable:
            return self.b.coerce(self.b.copy(self[arg]), arg.type)
        return self[arg]


def _linear(custom: Op, rule: Program) -> Program:
    """The rule, ready to be differentiated by its derivatives, which is done where they are zero.

    That is right only if no branch or loop depends on them. Where a forward rule applies its own
    function to them, reversing that would need this very transpose, so the body stands in.
    """
    wrt = range(len(custom.args), len(rule.main.params))
    while True:
        is_varied = Activity(rule, wrt, ()).is_varied
        code = (op for name in called_functions(rule) for op in rule.functions[name].walk())
        varied = [op for op in code if any(map(is_varied, op.args))]
        circular = {
            op
            for op in varied
            if op.code is ops.CUSTOM and op.attr.mode == "jvp"
            if rule.entry in reachable_functions(rule, op.attr.rule)
        }
        if not circular:
            break
        rule = _as_calls(rule, circular)
    for op in (op for op in varied if op.code.elementwise):
        divides = op.code is ops.DIV and is_varied(op.args[1])
        if op.code not in _LINEAR or divides or not is_float(op.result.type):
            given, needed = ("forward", "custom_vjp"), ("reverse", "custom_jvp")
            mode, other = given if custom.attr.mode == "jvp" else needed
            raise CompileError(
                f"a {mode} rule serves the other mode only if it is linear in the derivatives that "
                "it takes, and no test depends on them",
                op.at,
                custom.at,
                hint=f"use {mode} mode, or define the rule with {other}",
            )
    return rule


def _transposed(op: Op, rule: Program, program: Program) -> Program:
    count, body = len(op.args), rule.main
    if op.attr.mode == "jvp":
        rule = _checked(op, rule)
    b = Builder(types_of((*body.params[:count], *body.yields)), op.at)
    args, weights = b.params[:count], b.params[count:]
    functions = dict(rule.functions)
    types, shaped = types_of(body.params[count:]), args
    if op.attr.mode == "vjp" and any(isinstance(type, Array) for type in types):
        function = adopt(functions, alone(program, op.attr.name), "shapes")
        shaped = b.call(function, args, op.attr.results)
    likes = ops.differentiable(shaped)
    origin = [
        b.coerce(b.alloc(type.element, b.shape(likes[k]), zeroed=True), type)
        if isinstance(type, Array)
        else zero(type)
        for k, type in enumerate(types)
    ]
    seeds = [b.copy(each) if isinstance(each.type, Array) else each for each in weights]
    wrt, outputs = range(count, len(body.params)), range(len(body.yields))
    request = ops.Derivative(rule.entry, (*types_of(weights), *types), tuple(wrt), tuple(outputs))
    checked = weights if op.attr.mode == "jvp" else ()
    results = b.emit_all(ops.GRADIENT, *args, *origin, *checked, *seeds, attr=request)
    return Program({**functions, "transposed": b.finish(results[len(weights) :])}, "transposed")


def _checked(op: Op, rule: Program) -> Program:
    """A forward rule that also takes arrays of the shapes that its results must have."""
    b, count = (
        Builder(types_of((*rule.main.params, *rule.main.yields)), op.at),
        len(rule.main.params),
    )
    tangents = b.call(rule.entry, b.params[:count], types_of(rule.main.yields))
    require_shapes(b, tangents, b.params[count:])
    return Program({**rule.functions, "checked": b.finish(tangents)}, "checked")


def require_shapes(b: Builder, tangents: Sequence[Value], results: Sequence[Value]) -> None:
    """A forward rule computes a result of its own, which may not be shaped as the function's."""
    for tangent, result in zip(tangents, results, strict=True):
        shapes = (b.shape(v) if isinstance(v.type, Array) else () for v in (tangent, result))
        for axis, (found, wanted) in enumerate(zip(*shapes, strict=True)):
            message = f"the rule's tangent has the extent {{0}} on axis {axis}, not {{1}}"
            b.check(b.emit(ops.EQ, found, wanted), ValueError, message, found, wanted)


def _was_chosen(op: Op) -> bool:
    return op.code is ops.CUSTOM and op.attr.chosen


def _as_calls(program: Program, customs: set[Op]) -> Program:
    """The program with these ops' rules forgotten."""
    return program.map(_Caller(customs).function) if customs else program


class _Caller(Rewriter):
    def __init__(self, customs: set[Op]) -> None:
        super().__init__()
        self.customs = customs

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op in self.customs:
            return self.b.call(op.attr.name, self.each(op.args), op.attr.results)
        return self.copy(op)
