"""Expressions."""

import ast
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from retrograd.frontend.arrays.lazy import Operands
from retrograd.frontend.arrays.loop_nests import computed
from retrograd.frontend.core.branches import choose, speculating
from retrograd.frontend.core.conversions import as_number
from retrograd.frontend.core.frame import Frame, escape
from retrograd.frontend.core.operations import truth
from retrograd.frontend.core.values import (
    Compound,
    Function,
    Instance,
    LazyArray,
    Number,
    Object,
    entries_of,
    has_sort,
    is_sequence,
    literal,
    tuple_of,
    what,
)
from retrograd.frontend.objects.closures import load_name, store_name
from retrograd.frontend.objects.strings import on_text
from retrograd.frontend.objects.unions import without_none
from retrograd.frontend.python.attributes import get_attribute
from retrograd.frontend.python.calls import Spread, call, call_lazily
from retrograd.frontend.python.containers import (
    allow_any_length,
    as_next_attempt,
    as_whole,
    make_dict,
    make_list,
    make_set,
    tuple_of_any_length,
)
from retrograd.frontend.python.operators import comparison, operate, operate_on_one, subscript
from retrograd.frontend.python.syntax.comprehensions import all_items, comprehension
from retrograd.frontend.python.syntax.spreading import call_spreading
from retrograd.frontend.source.definitions import Definition
from retrograd.frontend.source.scopes import default_nodes
from retrograd.ir import ops
from retrograd.ir.nodes import FALSE, TRUE, Value
from retrograd.language.errors import CompileError
from retrograd.library.python import iteration
from retrograd.trees.kinds import NONE, Static
from retrograd.trees.sorts import SLICE, TUPLE, MethodSort

_LONGEST_FORMULA = 200  # operators in a row; reading a lazy array recurses through them all
_MEASURES = ("shape", "ndim", "size", "dtype", "real", "imag")
_CONVERSIONS = {-1: "", ord("r"): "!r", ord("s"): "!s", ord("a"): "!a"}


def evaluate(frame: Frame, node: ast.expr) -> Object:
    return computed(frame, evaluate_lazily(frame, node))


def evaluate_together(frame: Frame, *nodes: ast.expr) -> list[Object]:
    """The values, in order. They may be lazy arrays, to be used at once."""
    operands = Operands(frame)
    for node in nodes:
        operands.add(evaluate_lazily(frame, node))
    return operands.finish()


def evaluate_lazily(frame: Frame, node: ast.expr) -> Object:
    """The value, which may be a lazy array. See Note [Lazy arrays]."""
    outer = frame.b.at, frame.node
    frame.move_to(node)
    if type(node) not in _RULES:
        if isinstance(node, ast.Yield | ast.YieldFrom):
            raise frame.refusal("the value of `yield` cannot be used", "make it a statement")
        raise frame.refusal("this expression is not supported", "write it in plainer terms")
    value = frame.settled(_RULES[type(node)](frame, node), "the result of this call")
    if frame.unit.caught():  # a detour may come before its use; see Note [Exceptions]
        value = computed(frame, value)
    frame.b.at, frame.node = outer
    return value


def condition(frame: Frame, node: ast.expr) -> Value:
    """The truth of an expression. Unlike its value, that needs no common kind for `a or b`."""
    match node:
        case ast.BoolOp(op, operands):
            holds = condition(frame, operands[0])
            for operand in operands[1:]:
                holds = _connect(frame, op, holds, operand)
            return holds
        case ast.UnaryOp(ast.Not(), operand):
            return frame.b.emit(ops.NOT, condition(frame, operand))
    return truth(frame, evaluate(frame, node))


def evaluate_call(frame: Frame, node: ast.Call) -> Object:
    """A call, whose result may be a lazy array, or have no one kind."""
    operands, names = Operands(frame), list[str]()
    callee = _callee(frame, node.func, operands)
    unknown: list[Object] = []  # a starred argument whose length is not a constant
    for argument in node.args:
        if isinstance(argument, ast.Starred):
            items = _starred(frame, callee, evaluate(frame, argument.value))
            unknown += [each for each in items if has_sort(each, Spread)]
            operands.add(*items)
        else:
            operands.add(evaluate_lazily(frame, argument))
    for keyword in node.keywords:
        value = evaluate_lazily(frame, keyword.value)
        entries = {keyword.arg: value} if keyword.arg else _entries(frame, value)
        if repeated := entries.keys() & names:
            raise frame.refusal(f"the argument `{min(repeated)}` is given twice", "give it once")
        names += entries
        operands.add(*entries.values())
    values = operands.finish()
    split = len(values) - len(names)
    keywords = dict(zip(names, values[split:], strict=True))
    return (call_spreading if unknown else call_lazily)(frame, callee, values[:split], keywords)


def _starred(frame: Frame, callee: Object, values: Object) -> list[Object]:
    if callee == Static(np.result_type) and isinstance(values, Instance):
        # Only their kind matters to it, and they have but one.
        return [subscript(frame, values, literal(0))]
    with suppress(CompileError), speculating(frame):
        return all_items(frame, values)
    allow_any_length(frame, f"the length of {what(values)} is not a small constant")
    return [Compound(Spread(), (tuple_of_any_length(frame, values),))]


def _callee(frame: Frame, node: ast.expr, operands: Operands) -> Object:
    """What is called. A lazy array whose method it is becomes the first operand."""
    if not isinstance(node, ast.Attribute):
        return evaluate(frame, node)
    owner = evaluate_lazily(frame, node.value)
    if not isinstance(owner, LazyArray):
        return get_attribute(frame, owner, node.attr)
    method = get_attribute(frame, owner, node.attr)
    if not has_sort(method, MethodSort):
        return method
    operands.add(owner)
    return method.items[0]


def followed_by(frame: Frame, value: Object, node: ast.expr) -> list[Object]:
    """`value`, which was just evaluated, and that of `node`. Both may be lazy arrays."""
    operands = Operands(frame)
    operands.add(value)
    operands.add(evaluate_lazily(frame, node))
    return operands.finish()


def define(frame: Frame, node: Definition) -> Object:
    defaults = tuple(evaluate(frame, default) for default in default_nodes(node).values())
    return Compound(Function(frame.scope.children[node]), defaults)


def _owner(frame: Frame, node: ast.Attribute) -> Object:
    """Only an attribute that is used up at once may be taken from a lazy array."""
    lazily = node.attr in _MEASURES
    return (evaluate_lazily if lazily else evaluate)(frame, node.value)


def _connect(frame: Frame, op: ast.boolop, first: Value, second: ast.expr) -> Value:
    def rest() -> Object:
        return Number(condition(frame, second))

    if isinstance(op, ast.And):
        return truth(frame, choose(frame, first, rest, lambda: Number(FALSE)))
    return truth(frame, choose(frame, first, lambda: Number(TRUE), rest))


def _spread(frame: Frame, nodes: Sequence[ast.expr]) -> list[Object]:
    values: list[Object] = []
    for node in nodes:
        if isinstance(node, ast.Starred):
            values += all_items(frame, evaluate(frame, node.value))
        else:
            values.append(evaluate(frame, node))
    return values


def _entries(frame: Frame, value: Object) -> dict[str, Object]:
    if (entries := entries_of(as_whole(frame, value))) is None:
        raise frame.refusal(f"** cannot spread {what(value)}", "use a dict with string keys")
    return entries


def _constant(frame: Frame, node: ast.Constant) -> Object:
    return literal(node.value)


def _list(frame: Frame, node: ast.List) -> Object:
    """Each starred part is read before the next is evaluated, since that may change it."""

    def part(element: ast.expr) -> Object:
        if not isinstance(element, ast.Starred):
            return tuple_of([evaluate(frame, element)])
        source = evaluate(frame, element.value)
        with suppress(CompileError), speculating(frame):
            return tuple_of(all_items(frame, source))
        is_last = element is node.elts[-1]
        return source if is_last else call(frame, Static(iteration.joined), [source])

    parts = [*map(part, node.elts)]
    if all(map(is_sequence, parts)):
        return make_list(frame, [item for each in parts for item in each.children or ()])
    return call(frame, Static(iteration.joined), parts)


def _dict(frame: Frame, node: ast.Dict) -> Object:
    pairs: list[tuple[Object, Object]] = []
    for key, value in zip(node.keys, node.values, strict=True):
        if key is None:
            pairs += [(literal(k), v) for k, v in _entries(frame, evaluate(frame, value)).items()]
        else:
            pairs.append((evaluate(frame, key), evaluate(frame, value)))
    return make_dict(frame, pairs)


def _keyed_comprehension(frame: Frame, node: ast.DictComp | ast.SetComp) -> Object:
    item = (
        node.elt if isinstance(node, ast.SetComp) else ast.Tuple([node.key, node.value], ast.Load())
    )
    listed = ast.ListComp(ast.copy_location(item, node), node.generators)
    items = _comprehension(frame, ast.copy_location(listed, node))
    return call(frame, Static(set if isinstance(node, ast.SetComp) else dict), [items])


def _formatted(frame: Frame, node: ast.JoinedStr) -> Object:
    values: list[Object] = []

    def template(piece: ast.expr | None) -> str:
        match piece:
            case ast.JoinedStr(pieces):
                return "".join(map(template, pieces))
            case ast.FormattedValue(value, conversion, spec):
                values.append(evaluate(frame, value))
                field = f"{len(values) - 1}{_CONVERSIONS[conversion]}"
                return f"{{{field}:{template(spec)}}}"
            case ast.Constant(str(text)):
                return escape(text)
        return ""

    return on_text(str.format, frame, Static(template(node)), *values)


def _binary(frame: Frame, node: ast.BinOp) -> Object:
    chain = [node]  # a long sum leans left, and would otherwise exhaust the stack
    while isinstance(chain[-1].left, ast.BinOp):
        chain.append(chain[-1].left)
    value = evaluate_lazily(frame, chain[-1].left)
    for count, link in enumerate(reversed(chain), 1):
        value = operate(frame, link.op, *followed_by(frame, value, link.right))
        if count % _LONGEST_FORMULA == 0:
            value = computed(frame, value)
    return value


def _unary(frame: Frame, node: ast.UnaryOp) -> Object:
    if isinstance(node.op, ast.Not):
        return Number(condition(frame, node))
    return operate_on_one(frame, node.op, evaluate_lazily(frame, node.operand))


def _boolean(frame: Frame, node: ast.BoolOp, start: int = 0) -> Object:
    value = evaluate(frame, node.values[start])
    if start + 1 == len(node.values):
        return value
    decided = value if isinstance(node.op, ast.And) else without_none(frame, value)
    arms = (lambda: _boolean(frame, node, start + 1), lambda: decided)
    return choose(
        frame, truth(frame, value), *(arms if isinstance(node.op, ast.And) else arms[::-1])
    )


def _comparison(frame: Frame, node: ast.Compare) -> Object:
    def links(left: Object, position: int) -> Object:
        op, operand = node.ops[position], node.comparators[position]
        if isinstance(op, ast.In | ast.NotIn) and isinstance(operand, ast.Set):
            operand = ast.copy_location(ast.Tuple(operand.elts, ast.Load()), operand)
        left, right = followed_by(frame, left, operand)
        result = comparison(frame, op, left, right)
        if position + 1 == len(node.ops):
            return result
        holds = as_number(frame, result)
        failed = Number(FALSE, holds.weak)
        return choose(frame, holds.value, lambda: rest(right, position + 1), lambda: failed)

    def rest(left: Object, position: int) -> Object:
        return as_number(frame, links(left, position))

    return links(evaluate_lazily(frame, node.left), 0)


def tested_for_none(test: ast.expr, holds: bool) -> ast.expr | None:
    """The expression that is not None if the test comes out this way, should there be one."""
    match test:
        case ast.Compare(subject, [ast.Is() | ast.IsNot() as op], [ast.Constant(None)]):
            return subject if holds == isinstance(op, ast.IsNot) else None
        case ast.UnaryOp(ast.Not(), inner):
            return tested_for_none(inner, not holds)
    return test if holds else None


def _conditional(frame: Frame, node: ast.IfExp) -> Object:
    def arm(code: ast.expr, holds: bool) -> Object:
        value, present = evaluate(frame, code), tested_for_none(node.test, holds)
        is_same = (
            isinstance(code, ast.Name | ast.Attribute)
            and present
            and ast.dump(present) == ast.dump(code)
        )
        return without_none(frame, value) if is_same else value

    return choose(
        frame,
        condition(frame, node.test),
        partial(arm, node.body, True),
        partial(arm, node.orelse, False),
    )


def _named(frame: Frame, node: ast.NamedExpr) -> Object:
    value = evaluate(frame, node.value)
    store_name(frame, node.target.id, value)
    return value


def _slice(frame: Frame, node: ast.Slice) -> Object:
    bounds = (node.lower, node.upper, node.step)
    return Compound(SLICE, tuple(evaluate(frame, each) if each else NONE for each in bounds))


def _comprehension(frame: Frame, node: ast.GeneratorExp | ast.ListComp) -> Object:
    return comprehension(frame, node, evaluate(frame, node.generators[0].iter))


_RULES: dict[type, Callable[[Frame, Any], Object]] = {
    ast.Constant: _constant,
    ast.Name: lambda frame, node: as_next_attempt(frame, load_name(frame, node.id)),
    ast.Attribute: lambda frame, node: get_attribute(frame, _owner(frame, node), node.attr),
    ast.Subscript: lambda frame, node: subscript(
        frame, evaluate(frame, node.value), evaluate(frame, node.slice)
    ),
    ast.Slice: _slice,
    ast.Tuple: lambda frame, node: Compound(TUPLE, tuple(_spread(frame, node.elts))),
    ast.List: _list,
    ast.Set: lambda frame, node: make_set(frame, tuple_of(_spread(frame, node.elts))),
    ast.JoinedStr: _formatted,
    ast.DictComp: _keyed_comprehension,
    ast.SetComp: _keyed_comprehension,
    ast.Dict: _dict,
    ast.BinOp: _binary,
    ast.UnaryOp: _unary,
    ast.BoolOp: _boolean,
    ast.Compare: _comparison,
    ast.IfExp: _conditional,
    ast.NamedExpr: _named,
    ast.Call: evaluate_call,
    ast.Lambda: define,
    ast.GeneratorExp: _comprehension,
    ast.ListComp: _comprehension,
}
