"""Expressions."""

import ast
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from retrograd.frontend.arrays.lazy import Operands, elementwise, is_array
from retrograd.frontend.arrays.loop_nests import computed
from retrograd.frontend.core.branches import choose
from retrograd.frontend.core.conversions import as_number
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.operations import get_item, truth
from retrograd.frontend.core.values import (
    Compound,
    Function,
    LazyArray,
    NdArray,
    Number,
    Object,
    dict_of,
    entries_of,
    has_sort,
    literal,
    what,
)
from retrograd.frontend.objects.closures import load_name, store_name
from retrograd.frontend.objects.comparisons import compare
from retrograd.frontend.objects.iterators import unpack
from retrograd.frontend.python.arithmetic import OPERATORS, binary, on_elements, unary
from retrograd.frontend.python.attributes import call_special, get_attribute
from retrograd.frontend.python.calls import call_lazily
from retrograd.frontend.python.comprehensions import comprehension
from retrograd.frontend.python.fancy_indexing import gather, is_selection
from retrograd.frontend.source.definitions import Definition
from retrograd.frontend.source.scopes import default_nodes
from retrograd.ir import ops
from retrograd.ir.nodes import FALSE, TRUE, Value
from retrograd.library.registry import overridden
from retrograd.trees.kinds import NONE, Static
from retrograd.trees.sorts import LIST, SLICE, TUPLE, MethodSort

_UNARY_METHODS: dict[type, str] = {
    ast.USub: "__neg__",
    ast.UAdd: "__pos__",
    ast.Invert: "__invert__",
}
_LONGEST_FORMULA = 200  # operators in a row; reading a lazy array recurses through them all
_MEASURES = ("shape", "ndim", "size", "dtype", "real", "imag")
_UNSUPPORTED: dict[type, tuple[str, str]] = {
    ast.JoinedStr: ("an f-string", "use f-strings only as the message of `raise` or `assert`"),
    ast.Set: ("a set", "use a tuple"),
    ast.SetComp: ("a set", "use an array of flags"),
    ast.DictComp: ("a dict comprehension", "use a dataclass or an array"),
    ast.Yield: ("`yield`", "fill an array and return it"),
    ast.YieldFrom: ("`yield`", "fill an array and return it"),
}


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
    outer = frame.b.at
    frame.move_to(node)
    if type(node) not in _RULES:
        name, hint = _UNSUPPORTED.get(type(node), ("this expression", "write it in plainer terms"))
        raise frame.refusal(f"{name} is not supported", hint)
    value = frame.settled(_RULES[type(node)](frame, node), "the result of this call")
    frame.b.at = outer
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
    for argument in node.args:
        if isinstance(argument, ast.Starred):
            operands.add(*unpack(frame, evaluate(frame, argument.value)))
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
    return call_lazily(frame, callee, values[:split], dict(zip(names, values[split:], strict=True)))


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


def operate(frame: Frame, op: ast.operator, left: Object, right: Object) -> Object:
    operator = OPERATORS.get(type(op))
    method = operator.method if operator else "matmul"
    result = call_special(frame, f"__{method}__", left, right)
    if result := result or call_special(frame, f"__r{method}__", right, left):
        return result
    if operator is None:
        return call_lazily(frame, Static(np.matmul), [left, right], {})
    taken_over: Object | None = overridden(frame, type(op), [left, right])
    if taken_over:
        return taken_over
    if is_array(left) or is_array(right):
        return elementwise(frame, partial(on_elements, frame, operator), left, right)
    return binary(frame, operator, left, right)


def subscript(frame: Frame, container: Object, key: Object) -> Object:
    if isinstance(container, NdArray) and is_selection(container, key):
        return gather(frame, container, key)
    return call_special(frame, "__getitem__", container, key) or get_item(frame, container, key)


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
            values += unpack(frame, evaluate(frame, node.value))
        else:
            values.append(evaluate(frame, node))
    return values


def _entries(frame: Frame, value: Object) -> dict[str, Object]:
    if (entries := entries_of(value)) is None:
        raise frame.refusal(f"** cannot spread {what(value)}", "use a dict with string keys")
    return entries


def _constant(frame: Frame, node: ast.Constant) -> Object:
    return literal(node.value)


def _dict(frame: Frame, node: ast.Dict) -> Object:
    entries: dict[str, Object] = {}
    for key, value in zip(node.keys, node.values, strict=True):
        if key is None:
            entries |= _entries(frame, evaluate(frame, value))
        elif isinstance(name := evaluate(frame, key), Static) and isinstance(name.object, str):
            entries[name.object] = evaluate(frame, value)
        else:
            raise frame.refusal("a dict's keys must be constant strings", "use an array")
    return dict_of(entries)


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
    operand = evaluate_lazily(frame, node.operand)
    special: Object | None = overridden(frame, type(node.op), [operand])
    if special:
        return special
    if is_array(operand):
        return elementwise(frame, partial(unary, frame, node.op), operand)
    special = call_special(frame, _UNARY_METHODS[type(node.op)], operand)
    return special or unary(frame, node.op, operand)


def _boolean(frame: Frame, node: ast.BoolOp, start: int = 0) -> Object:
    value = evaluate(frame, node.values[start])
    if start + 1 == len(node.values):
        return value
    arms = (lambda: _boolean(frame, node, start + 1), lambda: value)
    return choose(
        frame, truth(frame, value), *(arms if isinstance(node.op, ast.And) else arms[::-1])
    )


def _comparison(frame: Frame, node: ast.Compare) -> Object:
    def links(left: Object, position: int) -> Object:
        left, right = followed_by(frame, left, node.comparators[position])
        relate = partial(compare, frame, op := node.ops[position])
        is_order = not isinstance(op, ast.Is | ast.IsNot | ast.In | ast.NotIn)
        on_arrays = is_order and (is_array(left) or is_array(right))
        result: Object = overridden(frame, type(op), [left, right]) or (
            elementwise(frame, relate, left, right) if on_arrays else relate(left, right)
        )
        if position + 1 == len(node.ops):
            return result
        holds = as_number(frame, result)
        failed = Number(FALSE, holds.weak)
        return choose(frame, holds.value, lambda: rest(right, position + 1), lambda: failed)

    def rest(left: Object, position: int) -> Object:
        return as_number(frame, links(left, position))

    return links(evaluate_lazily(frame, node.left), 0)


def _conditional(frame: Frame, node: ast.IfExp) -> Object:
    return choose(
        frame,
        condition(frame, node.test),
        lambda: evaluate(frame, node.body),
        lambda: evaluate(frame, node.orelse),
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
    ast.Name: lambda frame, node: load_name(frame, node.id),
    ast.Attribute: lambda frame, node: get_attribute(frame, _owner(frame, node), node.attr),
    ast.Subscript: lambda frame, node: subscript(
        frame, evaluate(frame, node.value), evaluate(frame, node.slice)
    ),
    ast.Slice: _slice,
    ast.Tuple: lambda frame, node: Compound(TUPLE, tuple(_spread(frame, node.elts))),
    ast.List: lambda frame, node: Compound(LIST, tuple(_spread(frame, node.elts))),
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
