"""Gives each `opaque` op that a derivative passes through the rule that its mode needs.

A rule is linear in the derivatives that it takes, so its gradient by those is its transpose: the
rule for the other mode. Residuals are computed beside the op, in plain code that the next
derivative can differentiate:

    y = opaque(x; vjp, residuals=f)   ->   r = f(x); y = opaque(x, r; vjp)
"""

from collections.abc import Sequence
from dataclasses import replace

from retrograd.analysis.activity import Activity
from retrograd.analysis.flow import alone, reachable_functions
from retrograd.autodiff.call_rules import is_differentiated
from retrograd.autodiff.iterations import warn_of_iterations
from retrograd.autodiff.muting import muted
from retrograd.autodiff.nested import Step, adopt
from retrograd.autodiff.shadows import called_functions
from retrograd.autodiff.special.polar import mend_polar_origins
from retrograd.autodiff.spectra.limits import prepare_spectra
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import Op, Program, Value, types_of
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import Array, is_float
from retrograd.language.errors import CompileError

_LINEAR = {ops.ADD, ops.SUB, ops.NEG, ops.MUL, ops.FMA, ops.DIV, ops.SCALE, ops.ABSORB}
_LINEAR |= {ops.SELECT, ops.CONVERT}


def choose_rules(program: Program, step: Step) -> Program:
    """The rules that this adds may ask for derivatives themselves."""
    program = warn_of_iterations(program, step.wrt, step.outputs)
    program = mend_polar_origins(program, step.wrt, step.outputs)
    program = prepare_spectra(program, step.wrt, step.outputs)
    if not any(_needs_choice(op, step.reverse) for op in program.walk()):
        return program
    chooser = _Chooser(program, step.reverse, Activity(program, step.wrt, step.outputs))
    for name in called_functions(program):
        chooser.functions[name] = chooser.function(program.functions[name])
    return replace(program, functions=chooser.functions)


def _needs_choice(op: Op, reverse: bool) -> bool:
    if op.code is not ops.OPAQUE_CALL or not op.attr.varied:
        return False
    has_rule = op.attr.vjp if reverse else op.attr.jvp
    return bool(not has_rule or op.attr.residuals or op.attr.hidden_args)


class _Chooser(Rewriter):
    def __init__(self, program: Program, reverse: bool, activity: Activity) -> None:
        super().__init__()
        self.program, self.reverse, self.activity = program, reverse, activity
        self.functions = dict(program.functions)
        self.chosen: dict[ops.Rules, tuple[ops.Rules, str]] = {}

    def rewrite(self, op: Op) -> Sequence[Value]:
        if not (_needs_choice(op, self.reverse) and is_differentiated(op, self.activity)):
            return self.copy(op)
        if op.attr.deferred_error:
            raise CompileError(op.attr.deferred_error)
        if any(self.activity.is_active(op.args[k]) for k in op.attr.hidden_args):
            raise CompileError(
                "a function with a custom rule depends on a value that is being differentiated, "
                "through a closure, an outside array or nondiff_argnums, where the rule cannot see",
                op.at,
                hint="pass the value as an ordinary argument, or through stop_gradient",
            )
        if op.attr not in self.chosen:
            self.chosen[op.attr] = self.choose(op)
        (rules, residuals), args = self.chosen[op.attr], self.each(op.args)
        if residuals:
            with muted(self.b, self.program, op.attr.residuals):
                args += self.b.call(residuals, args, types_of(self.functions[residuals].yields))
        return self.b.emit_all(op.code, *args, attr=rules)

    def choose(self, op: Op) -> tuple[ops.Rules, str]:
        """The op's new rules, and its own copy of the function that makes its residuals."""
        rules, residuals, types = op.attr, "", types_of(op.args)
        if rules.residuals:
            residuals = adopt(self.functions, alone(self.program, rules.residuals), "residuals")
            b = Builder((*types, *types_of(self.functions[residuals].yields)), op.at)
            body = b.finish(b.call(rules.name, b.params[: len(types)], rules.results))
            name = f"{rules.name}.with_residuals{len(self.functions)}"
            self.functions[name], types = body, types_of(body.params)
            rules = replace(rules, name=name, residuals="")
        if not (rules.vjp if self.reverse else rules.jvp):
            given = alone(self.program, rules.jvp or rules.vjp)
            mode = "vjp" if self.reverse else "jvp"
            made = adopt(self.functions, _transposed(op, len(types), given), mode)
            rules = replace(rules, **{mode: made})
        return rules, residuals


def _transposed(op: Op, operands: int, rule: Program) -> Program:
    known, flags = operands + len(op.results), len(op.attr.varied)
    wrt = range(known, len(rule.main.params) - flags)
    body = (rule := _linear(op, rule, wrt)).main
    b = Builder(types_of((*body.params[:known], *body.yields, *body.params[wrt.stop :])), op.at)
    weights = b.params[known : known + len(body.yields)]
    if op.attr.jvp:
        likes = [b.params[k] for k in op.attr.varied]
    else:
        likes = ops.differentiable(b.params[operands:known])
    types = types_of(body.params[k] for k in wrt)
    origin = map(b.coerce, map(b.zeros_like, likes), types)
    seeds = [b.copy(each) if isinstance(each.type, Array) else each for each in weights]
    outputs = tuple(range(len(weights)))
    request = ops.Derivative(rule.entry, (*types_of(weights), *types), tuple(wrt), outputs)
    args = *b.params[:known], *origin, *b.params[known + len(weights) :]
    results = b.emit_all(ops.GRADIENT, *args, *seeds, attr=request)
    transposed = b.finish(results[len(weights) :])
    return Program({**rule.functions, "transposed": transposed}, "transposed")


def _linear(opaque: Op, rule: Program, wrt: Sequence[int]) -> Program:
    """The rule, ready to be differentiated by its derivatives, which is done where they are zero.

    That is right only if no branch or loop depends on them. Where a forward rule applies its own
    function to them, reversing that would need this very transpose, so the body stands in.
    """
    while True:
        is_varied = Activity(rule, wrt, ()).is_varied
        code = (op for name in called_functions(rule) for op in rule.functions[name].walk())
        varied = [op for op in code if any(map(is_varied, op.args))]
        circular = {
            op
            for op in varied
            if op.code is ops.OPAQUE_CALL and op.attr.jvp and not op.attr.vjp
            if rule.entry in reachable_functions(rule, op.attr.jvp)
        }
        if not circular:
            break
        rule = rule.map(_Caller(circular).function)
    for op in (op for op in varied if op.code.elementwise):
        divides = op.code is ops.DIV and is_varied(op.args[1])
        if op.code not in _LINEAR or divides or not is_float(op.result.type):
            given, needed = ("forward", "custom_vjp"), ("reverse", "custom_jvp")
            mode, other = given if opaque.attr.jvp else needed
            raise CompileError(
                f"a {mode} rule serves the other mode only if it is linear in the derivatives that "
                "it takes, and no test depends on them",
                op.at,
                opaque.at,
                hint=f"use {mode} mode, or define the rule with {other}",
            )
    return rule


class _Caller(Rewriter):
    """Forgets the rules of these ops."""

    def __init__(self, opaque: set[Op]) -> None:
        super().__init__()
        self.opaque = opaque

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op in self.opaque:
            return self.b.call(op.attr.name, self.each(op.args), op.attr.results)
        return self.copy(op)
