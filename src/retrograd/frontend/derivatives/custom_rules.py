"""Calls of functions that have the user's derivative rule, and `stop_gradient`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from inspect import Parameter
from typing import Any

from retrograd.analysis.aliases import Aliases
from retrograd.analysis.flow import alone, happening_once
from retrograd.frontend.core.frame import Frame, PathEnds
from retrograd.frontend.core.globals import read_fixed
from retrograd.frontend.core.values import (
    Compound,
    Object,
    dict_of,
    is_sequence,
    kind_of,
    tuple_of,
    what,
)
from retrograd.frontend.derivatives.outlining import Interior, OutlinedCall
from retrograd.frontend.derivatives.values import StagedValues
from retrograd.frontend.objects.closures import freeze
from retrograd.frontend.objects.leaves import put_together, take_apart
from retrograd.frontend.python.calls import Keywords, call
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import Effect, Program, Region, Value, types_of, zero
from retrograd.ir.types import BOOL, Array, Type, holds_floats, is_float
from retrograd.language.errors import CompileError
from retrograd.language.signatures import signature_of
from retrograd.language.transforms import CustomDerivative
from retrograd.transforms.structure import derivative_of, parts_of
from retrograd.trees.kinds import NONE, UNBOUND, Kind, float_leaves, leaf_types

_MOST_OPEN_RULES = 3  # of one function, whose rule passes it ever larger closures
_WRITES = "a function with a custom rule, or its rule, writes to an argument or an outside array"
_WRITES_HINT = "write to a copy, and return that"


def call_custom(
    frame: Frame, custom: CustomDerivative, args: Sequence[Object], keywords: Keywords
) -> Object:
    guard = frame.session.environment.guard
    guard((id(custom), "rules"), partial(getattr, custom, "rules"))
    arguments = freeze(frame, tuple_of(_positional(frame, custom, args, keywords)))
    values = (read_fixed(frame, custom.function), arguments, dict_of({}))
    primal = OutlinedCall(frame, values, fresh=True)
    if primal.outline.updates:
        field = primal.outline.updates[0][1]
        raise frame.refusal(f"a function with a custom rule assigns to `{field}`", _WRITES_HINT)
    rule = _Rule(frame, custom, tuple(map(kind_of, values)), primal)
    error, names = "", dict[str, Any]()
    try:
        names = rule.translate()
    except CompileError as refusal:  # it matters only if a derivative passes through here
        error = str(refusal)
    if names and rule.captures != primal.outline.captures:
        primal = OutlinedCall(frame, values, rule.captures, fresh=True)
    varied = tuple(k for k, leaf in enumerate(primal.leaves) if holds_floats(leaf.type))
    rules = ops.Rules(
        primal.outline.name,
        primal.outline.types,
        varied,
        raises=True,
        hidden_args=tuple(k for k in varied if k not in rule.seen),
        deferred_error=error,
    )
    return primal.finish(
        frame.b.emit_all(ops.OPAQUE_CALL, *primal.leaves, attr=replace(rules, **names))
    )


def stop_gradient(frame: Frame, value: Object) -> Object:
    b, value = frame.b, freeze(frame, value)

    def stopped(leaf: Value) -> Value:
        if not isinstance(leaf.type, Array):
            return b.emit(ops.STOP_GRADIENT, leaf) if is_float(leaf.type) else leaf
        copy = b.alloc(leaf.type.element, b.shape(leaf))
        b.for_each(b.shape(leaf), lambda at: b.store(copy, stopped(b.load(leaf, at)), at))
        return b.coerce(copy, leaf.type)

    return put_together(frame, kind_of(value), map(stopped, take_apart(frame, value, [])))


def check_rules(program: Program) -> None:
    """Refuse what a custom rule cannot honour. It runs long after its function, or not at all."""
    for op in (op for op in program.walk() if op.code is ops.OPAQUE_CALL and op.attr.raises):
        own = {each.at for each in happening_once(program, program.functions[op.attr.name])}
        for name in ops.callees(op):
            part = alone(program, name)
            aliases, params = Aliases(part), part.main.params
            tangents = params[len(op.args) + len(op.results) :] if name == op.attr.jvp else ()
            guarded = {*params[: len(op.args)], *tangents}
            for write in (each for each in part.walk() if each.code.effect is Effect.WRITE):
                if guarded & aliases.written(write):
                    raise CompileError(_WRITES, write.at, op.at, hint=_WRITES_HINT)
            if seen := [each.at for each in happening_once(part, part.main) if each.at not in own]:
                hint = "print in the function itself, or call the rule directly"
                raise CompileError("a custom rule cannot print", seen[0], op.at, hint=hint)


class _Rule:
    """Translates the user's rule into the form that Note [Opaque calls] describes."""

    def __init__(
        self, caller: Frame, custom: CustomDerivative, kinds: tuple[Any, ...], primal: OutlinedCall
    ) -> None:
        self.caller, self.custom, self.kinds, self.primal = caller, custom, kinds, primal
        self.name = f"`{getattr(custom.function, '__name__', 'the function')}`"
        arguments: Sequence[Kind] = kinds[1].items
        self.fixed = sorted(k % len(arguments) for k in custom.nondiff_argnums)
        self.varied = {k: kind for k, kind in enumerate(arguments) if k not in self.fixed}
        self.seen: list[int] = []  # the leaves that the user's rule has derivatives for
        start = len(leaf_types(kinds[0]))
        for k, kind in enumerate(arguments):
            self.seen += float_leaves(kind, start) if k in self.varied else []
            start += len(leaf_types(kind))
        self.result_types = [type for type in primal.outline.types if holds_floats(type)]
        self.captures = primal.outline.captures  # the outside values that it or its function reads
        self._residuals: Kind = NONE

    def translate(self) -> dict[str, str]:
        """The functions for `ops.Rules`, by field."""
        caller, custom = self.caller, self.custom
        if not custom.rules:
            method = "defvjp" if custom.mode == "vjp" else "defjvp"
            raise caller.refusal(f"{self.name} has no derivative rule", f"give it one by {method}")
        if len(float_leaves(self.primal.result)) != len(self.result_types):
            raise caller.refusal(f"{self.name} returns a function", "return numbers and arrays")
        variety = custom, tuple(self.kinds[1].items[k] for k in self.fixed)
        opened = {each for each in (*caller.session.open_rules, variety) if each[0] is custom}
        if len(opened) > _MOST_OPEN_RULES:
            raise caller.refusal(f"the rule of {self.name} nests too deeply", "take a lower order")
        tracers = {"residuals": self._keep, "vjp": self._pull}
        with caller.functions.attempting_rule(variety):
            known = None
            while known != self.captures:  # each must take all that any of them captures
                known = self.captures
                chosen = tracers if custom.mode == "vjp" else {"jvp": self._push}
                bodies = {field: trace() for field, trace in chosen.items()}
        names = {}
        for field, body in bodies.items():
            names[field] = caller.functions.new_name("rule")
            caller.functions.define(names[field], body)
        return names

    def _trace(
        self, emit: Callable[[Interior], list[Value]], extra: Callable[[list[Type]], list[Type]]
    ) -> Region:
        inside = Interior(self.caller, self.kinds, self.captures, extra)
        body = inside.frame.b.finish(emit(inside))
        self.captures = inside.captures
        return body

    def _keep(self) -> Region:
        def emit(inside: Interior) -> list[Value]:
            frame, args = inside.frame, list(_items(inside.values[1]))
            try:
                _, kept = self._pair(frame, call(frame, self._rules(frame)[0], args), "residuals")
            except PathEnds:
                kept = UNBOUND
            self._residuals = kind_of(kept)
            return take_apart(frame, kept, [])

        return self._trace(emit, lambda types: [])

    def _push(self) -> Region:
        def extra(types: list[Type]) -> list[Type]:
            varied = list(filter(holds_floats, types))
            return [*self.primal.outline.types, *varied, *[BOOL] * len(varied)]

        def emit(inside: Interior) -> list[Value]:
            try:
                return list(map(inside.frame.b.coerce, self._tangents(inside), self.result_types))
            except PathEnds:
                return list(map(zero, self.result_types))

        return self._trace(emit, extra)

    def _pull(self) -> Region:
        def extra(types: list[Type]) -> list[Type]:
            flags = [BOOL for type in types if holds_floats(type)]
            known = *leaf_types(self._residuals), *self.primal.outline.types
            return [*known, *self.result_types, *flags]

        def emit(inside: Interior) -> list[Value]:
            types = types_of(ops.differentiable(inside.leaves))
            try:
                return list(map(inside.frame.b.coerce, self._gradients(inside), types))
            except PathEnds:
                return list(map(zero, types))

        return self._trace(emit, extra)

    def _tangents(self, inside: Interior) -> list[Value]:
        frame, args, result = inside.frame, _items(inside.values[1]), self.primal.result
        values, results = StagedValues(frame), inside.extra[: len(self.primal.outline.types)]
        given = dict(
            zip(ops.differentiable(inside.leaves), inside.extra[len(results) :], strict=False)
        )
        remaining = (given[inside.leaves[k]] for k in self.seen)
        tangents = [derivative_of(values, kind, remaining) for kind in self.varied.values()]
        primals, rules = [args[k] for k in self.varied], self._rules(frame)
        if self.custom.mode == "jvps":
            self._require_count(frame, len(rules), "defjvps", "rule")
            value = put_together(frame, result, iter(results))
            terms = [
                call(frame, rule, [tangent, value, *primals])
                for rule, tangent in zip(rules, tangents, strict=True)
                if rule != NONE and float_leaves(kind_of(tangent))
            ]
        else:
            passed = [*(args[k] for k in self.fixed), tuple_of(primals), tuple_of(tangents)]
            terms = [self._pair(frame, call(frame, rules[0], passed), "tangent")[1]]
        role = f"the tangent that the rule of {self.name} returns"
        totals: list[Value] = []
        for term in terms or [NONE]:
            pairs = zip(
                parts_of(values, result, term, role), ops.differentiable(results), strict=True
            )
            found = [values.fitted(part, like, role) for part, like in pairs]
            totals = list(map(partial(_add, frame.b), totals, found)) if totals else found
        return totals

    def _gradients(self, inside: Interior) -> list[Value]:
        frame, args, count = (
            inside.frame,
            _items(inside.values[1]),
            len(leaf_types(self._residuals)),
        )
        values, seeds = StagedValues(frame), inside.extra[count + len(self.primal.outline.types) :]
        if self._residuals == UNBOUND:
            raise PathEnds
        residuals = put_together(frame, self._residuals, iter(inside.extra))
        passed = [
            *(args[k] for k in self.fixed),
            residuals,
            derivative_of(values, self.primal.result, seeds),
        ]
        returned = frame.settled(
            call(frame, self._rules(frame)[1], passed), "the result of the rule"
        )
        if not is_sequence(returned):
            raise frame.refusal(
                f"the backward rule of {self.name} must return a tuple, not {what(returned)}",
                "return one gradient for each argument, as in `return (g,)`",
            )
        self._require_count(frame, len(returned.items), "the backward rule", "gradient")
        found, positions = {}, iter(self.seen)
        for (k, kind), gradient in zip(self.varied.items(), returned.items, strict=True):
            role = f"the gradient that the rule of {self.name} returns for argument {k}"
            for part in parts_of(values, kind, gradient, role):
                leaf = inside.leaves[next(positions)]
                found[leaf] = values.fitted(part, leaf, role)
        return [found.get(v) or frame.b.zeros_like(v) for v in ops.differentiable(inside.leaves)]

    def _rules(self, frame: Frame) -> list[Object]:
        return [read_fixed(frame, rule) for rule in self.custom.rules]

    def _pair(self, frame: Frame, returned: Object, second: str) -> Sequence[Object]:
        returned = frame.settled(returned, "the result of the rule")
        if not is_sequence(returned) or len(returned.items) != 2:
            raise frame.refusal(
                f"the rule of {self.name} must return a pair, not {what(returned)}",
                f"return (result, {second})",
            )
        return returned.items

    def _require_count(self, frame: Frame, count: int, giver: str, thing: str) -> None:
        if count != len(self.varied):
            raise frame.refusal(
                f"{giver} of {self.name} must give one {thing} for each of its "
                f"{len(self.varied)} differentiable arguments, not {count}",
                "give None for an argument that has no derivative",
            )


def _positional(
    frame: Frame, custom: CustomDerivative, args: Sequence[Object], keywords: Keywords
) -> list[Object]:
    """Rules take every argument by position, defaults included."""
    try:
        parameters = signature_of(custom.function)
    except ValueError:  # a ufunc, say
        parameters = signature_of(lambda *args: None)
    try:
        bound = parameters.bind(*args, **keywords)
    except TypeError as error:
        raise frame.refusal(f"the call does not fit its function: {error}", "check it") from None
    if any(parameters.parameters[name].kind >= Parameter.KEYWORD_ONLY for name in bound.arguments):
        raise frame.refusal("a custom rule cannot take keyword-only arguments", "remove the `*`")
    for name, each in parameters.parameters.items():
        if name not in bound.arguments and each.kind < each.VAR_POSITIONAL:
            bound.arguments[name] = read_fixed(frame, each.default)
    if any(not -len(bound.args) <= k < len(bound.args) for k in custom.nondiff_argnums):
        raise frame.refusal("nondiff_argnums names an argument that is not there", "count from 0")
    return list(bound.args)


def _add(b: Builder, total: Value, term: Value) -> Value:
    if not isinstance(total.type, Array):
        return b.add(total, term)
    b.for_each(b.shape(total), lambda at: b.accumulate(total, b.load(term, at), at))
    return total


def _items(value: Object) -> tuple[Object, ...]:
    assert isinstance(value, Compound)
    return value.items
