"""Calls of functions that have the user's derivative rule, and `stop_gradient`."""

from collections.abc import Callable, Sequence
from functools import partial
from inspect import Parameter, signature
from typing import Any

from retrograd.analysis.aliases import Aliases
from retrograd.analysis.flow import reachable_functions
from retrograd.frontend.core.frame import Frame, PathEnds
from retrograd.frontend.core.globals import read_fixed
from retrograd.frontend.core.values import (
    Compound,
    NdArray,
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
from retrograd.ir.nodes import Effect, Program, Region, Value, zero
from retrograd.ir.types import Array, Type, holds_floats, is_float
from retrograd.language.errors import CompileError
from retrograd.language.transforms import CustomDerivative
from retrograd.transforms.structure import derivative_of, parts_of
from retrograd.trees.kinds import NONE, Kind, Static, float_leaves, leaf_types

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
    try:
        name, captures = rule.translate()
    except CompileError as error:  # it matters only if a derivative passes through here
        name, captures, deferred_error = primal.outline.name, primal.outline.captures, str(error)
    else:
        deferred_error = ""
    if captures != primal.outline.captures:
        primal = OutlinedCall(frame, values, captures, fresh=True)
    floats = (k for k, leaf in enumerate(primal.leaves) if holds_floats(leaf.type))
    hidden_args = tuple(k for k in floats if k not in rule.seen)
    mode = "vjp" if custom.mode == "vjp" else "jvp"
    attr = ops.CustomRule(
        primal.outline.name, primal.outline.types, mode, name, hidden_args, deferred_error
    )
    return primal.finish(frame.b.emit_all(ops.CUSTOM, *primal.leaves, attr=attr))


def stop_gradient(frame: Frame, value: Object) -> Object:
    b, value = frame.b, freeze(frame, value)

    def stopped(leaf: Value) -> Value:
        if not isinstance(leaf.type, Array):
            return b.emit(ops.STOP_GRADIENT, leaf) if is_float(leaf.type) else leaf
        copy = b.alloc(leaf.type.element, b.shape(leaf))
        b.for_each(b.shape(leaf), lambda at: b.store(copy, stopped(b.load(leaf, at)), at))
        return b.coerce(copy, leaf.type)

    return put_together(frame, kind_of(value), map(stopped, take_apart(frame, value, [])))


def refuse_writes(program: Program) -> None:
    """A rule runs long after its function, or in its place, so neither may leave a trace."""
    for op in (op for op in program.walk() if op.code is ops.CUSTOM):
        for name in dict.fromkeys(ops.callees(op)):
            functions = {f: program.functions[f] for f in reachable_functions(program, name)}
            alone = Program(functions, name)
            aliases, params = Aliases(alone), alone.main.params
            guarded = set(params[: len(op.args)] if op.attr.mode == "vjp" else params)
            for write in (each for each in alone.walk() if each.code.effect is Effect.WRITE):
                if guarded & aliases.written(write):
                    raise CompileError(_WRITES, write.at, op.at, hint=_WRITES_HINT)


class _Rule:
    """Translates the user's rule into the form that `ops.CustomRule` describes."""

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

    def translate(self) -> tuple[str, tuple[int, ...]]:
        """The rule's name, and the outside values that it or its function reads."""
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
        with caller.functions.attempting_rule(variety):
            body, captures = self._trace(self.primal.outline.captures)
        caller.functions.define(name := caller.functions.new_name("rule"), body)
        return name, captures

    def _trace(self, captures: tuple[int, ...]) -> tuple[Region, tuple[int, ...]]:
        reverse = self.custom.mode == "vjp"

        def incoming(types: list[Type]) -> list[Type]:
            return self.result_types if reverse else list(filter(holds_floats, types))

        inside = Interior(self.caller, self.kinds, captures, incoming)
        b, floats = inside.frame.b, ops.differentiable(inside.leaves)
        types = [leaf.type for leaf in floats] if reverse else self.result_types
        try:
            yields = list(map(b.coerce, (self._pull if reverse else self._push)(inside), types))
        except PathEnds:
            yields = list(map(zero, types))
        if inside.captures != captures:
            return self._trace(inside.captures)
        return b.finish(yields), captures

    def _push(self, inside: Interior) -> list[Value]:
        frame, args, result = inside.frame, _items(inside.values[1]), self.primal.result
        given = dict(zip(ops.differentiable(inside.leaves), inside.extra, strict=True))
        remaining = (given[inside.leaves[k]] for k in self.seen)
        tangents = [
            derivative_of(StagedValues(frame), kind, remaining) for kind in self.varied.values()
        ]
        primals, rules = [args[k] for k in self.varied], self._rules(frame)
        if self.custom.mode == "jvps":
            self._require_count(frame, len(rules), "defjvps", "rule")
            value = _call_again(frame, self.custom, primals)
            terms = [
                call(frame, rule, [tangent, value, *primals])
                for rule, tangent in zip(rules, tangents, strict=True)
                if rule != NONE and float_leaves(kind_of(tangent))
            ]
        else:
            passed = [*(args[k] for k in self.fixed), tuple_of(primals), tuple_of(tangents)]
            value, tangent = self._pair(frame, call(frame, rules[0], passed), "tangent")
            terms = [tangent]
        likes = self._result_leaves(frame, value)
        role = f"the tangent that the rule of {self.name} returns"
        totals: list[Value] = []
        for term in terms or [NONE]:
            pairs = zip(parts_of(StagedValues(frame), result, term, role), likes, strict=True)
            found = [StagedValues(frame).fitted(part, like, role) for part, like in pairs]
            totals = list(map(partial(_add, frame.b), totals, found)) if totals else found
        return totals

    def _result_leaves(self, frame: Frame, value: Object) -> list[Value]:
        """The floats of the result as the rule gives it, which have the tangents' shapes."""
        role = f"the result that the rule of {self.name} returns"
        parts = parts_of(StagedValues(frame), self.primal.result, value, role)
        likes: list[Value] = []
        for part, type in zip(parts, self.result_types, strict=True):
            if not isinstance(type, Array):
                likes.append(zero(type))
            elif isinstance(part, NdArray) and (part.element, part.type.rank) == (
                type.element,
                type.rank,
            ):
                likes.append(part.value)
            else:
                raise frame.refusal(f"{role} is not what the function returns", "call the function")
        return likes

    def _pull(self, inside: Interior) -> list[Value]:
        frame, args = inside.frame, _items(inside.values[1])
        forward, backward = self._rules(frame)
        _, residuals = self._pair(frame, call(frame, forward, list(args)), "residuals")
        seed = derivative_of(StagedValues(frame), self.primal.result, iter(inside.extra))
        returned = call(frame, backward, [*(args[k] for k in self.fixed), residuals, seed])
        if not is_sequence(returned := frame.settled(returned, "the result of the rule")):
            raise frame.refusal(
                f"the backward rule of {self.name} must return a tuple, not {what(returned)}",
                "return one gradient for each argument, as in `return (g,)`",
            )
        self._require_count(frame, len(returned.items), "the backward rule", "gradient")
        found, positions = {}, iter(self.seen)
        for (k, kind), gradient in zip(self.varied.items(), returned.items, strict=True):
            role = f"the gradient that the rule of {self.name} returns for argument {k}"
            for part in parts_of(StagedValues(frame), kind, gradient, role):
                leaf = inside.leaves[next(positions)]
                found[leaf] = StagedValues(frame).fitted(part, leaf, role)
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
        parameters = signature(custom.function)
    except ValueError:  # a ufunc, say
        parameters = signature(lambda *args: None)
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


def _call_again(frame: Frame, custom: CustomDerivative, args: list[Object]) -> Object:
    """A call from the function's own rule, as an IR function, so that it can be recursive."""
    function: Any = _apply
    return frame.functions.call(frame, frame.closure_of(function), [Static(custom), tuple_of(args)])


def _apply(function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    return function(*args)


def _add(b: Builder, total: Value, term: Value) -> Value:
    if not isinstance(total.type, Array):
        return b.add(total, term)
    b.for_each(b.shape(total), lambda at: b.accumulate(total, b.load(term, at), at))
    return total


def _items(value: Object) -> tuple[Object, ...]:
    assert isinstance(value, Compound)
    return value.items
