"""Local identities that the builder applies. None of them changes a result by a single bit."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, Protocol

import numpy as np

from retrograd.ir import ops
from retrograd.ir.nodes import FALSE, TRUE, Const, Op, OpCode, Value, const, zero
from retrograd.ir.types import BOOL, Array, Scalar, Type, is_float, is_integer


class Emitter(Protocol):
    """What an identity needs of the builder."""

    def emit(self, code: OpCode, *operands: Value | float, attr: Any = None) -> Value: ...
    def add(self, x: Value | float, y: Value | float) -> Value: ...
    def mul(self, x: Value | float, y: Value | float) -> Value: ...
    def dim(self, array: Value, axis: int) -> Value: ...


Rule = Callable[..., Value | None]


def fold(b: Emitter, code: OpCode, args: tuple[Value, ...], attr: Any, type: Type) -> Value | None:
    """A simpler value equal to this op's result, if there is one."""
    could_be_constant = args[-1].__class__ is Const is args[0].__class__ if args else False
    if could_be_constant and code.elementwise and all(isinstance(arg, Const) for arg in args):
        return _evaluate(code, args, attr, type)
    rule = _RULES.get(code)
    return rule(b, attr, *args) if rule else None


def fold_access(b: Emitter, code: OpCode, args: tuple[Value, ...]) -> tuple[Value, ...]:
    """Turn an access through views into one on the array beneath, so analyses see one name."""
    start = 1 if code is ops.LOAD else 2
    memory, indices = args[0], list(args[start:])
    while (view := memory.op) is not None and isinstance(memory.type, Array):
        if view.code is ops.PICK:
            indices.insert(view.attr, view.args[1])
        elif view.code is ops.SLICE:
            indices[view.attr] = b.add(b.mul(indices[view.attr], view.args[3]), view.args[1])
        elif view.code is ops.TRANSPOSE:
            indices = [indices[view.attr.index(axis)] for axis in range(len(indices))]
        elif view.code is ops.EXPAND:
            del indices[view.attr]
        elif not _widens(view):
            break
        memory = view.args[0]
    return (memory, *args[1:start], *indices)


def _widens(op: Op) -> bool:
    """Whether this is a cast that only forgets."""
    if op.code is not ops.CAST or not isinstance(op.attr, Array):
        return False
    source = ops.array_type(op.args[0])
    extents = zip(op.attr.extents, source.extents, strict=True)
    return op.attr.layout >= source.layout and all(new in (None, old) for new, old in extents)


@lru_cache(maxsize=4096)
def _evaluate(code: OpCode, args: tuple[Any, ...], attr: Any, type: Type) -> Value:
    assert code.evaluate is not None
    with np.errstate(all="ignore"):
        operands = [arg.type.dtype.type(arg.value) for arg in args]
        return const(code.evaluate(Op(code, args, (), attr), *operands), type)


def _is(value: Value, number: float) -> bool:
    return isinstance(value, Const) and value.value == number


def _made_by(value: Value, code: OpCode) -> tuple[Value, ...]:
    """The operands of the op that made `value`, if it has this code."""
    return value.op.args if value.op is not None and value.op.code is code else ()


def _add(b: Emitter, attr: Any, x: Value, y: Value) -> Value | None:
    if Const not in (x.__class__, y.__class__) or not is_integer(x.type):
        return None
    if isinstance(x, Const):
        return b.add(y, x)
    if _is(y, 0):
        return x
    if isinstance(y, Const) and (inner := _made_by(x, ops.ADD)) and isinstance(inner[1], Const):
        return b.add(inner[0], b.add(inner[1], y))
    return None


def _sub(b: Emitter, attr: Any, x: Value, y: Value) -> Value | None:
    if not is_integer(x.type):
        return None
    if x is y:
        return zero(x.type)
    if (inner := _made_by(x, ops.ADD)) and y in inner:
        return inner[1] if inner[0] is y else inner[0]
    return b.add(x, b.emit(ops.NEG, y)) if isinstance(y, Const) else None


def _mul(b: Emitter, attr: Any, x: Value, y: Value) -> Value | None:
    if isinstance(x, Const):
        return b.mul(y, x)
    if not isinstance(y, Const):
        return None
    if y.value == 1:
        return x
    if y.value == -1:
        return b.emit(ops.NEG, x)
    return y if y.value == 0 and is_integer(x.type) else None


def _div(b: Emitter, attr: Any, x: Value, y: Value) -> Value | None:
    if isinstance(y, Const) and abs(math.frexp(y.value)[0]) == 0.5 and 1e-30 < abs(y.value) < 1e30:
        return b.mul(x, 1 / y.value)
    return None


def _scale(b: Emitter, attr: Any, derivative: Value, slope: Value) -> Value | None:
    if _is(derivative, 0):
        return derivative
    if isinstance(derivative, Const) or (isinstance(slope, Const) and math.isfinite(slope.value)):
        return b.mul(derivative, slope)
    return None


def _absorb(b: Emitter, attr: Any, x: Value, y: Value) -> Value | None:
    for known, other in ((x, y), (y, x)):
        if isinstance(known, Const) and math.isfinite(known.value):
            return b.mul(other, known) if known.value else known
    return None


def _select(b: Emitter, attr: Any, condition: Value, x: Value, y: Value) -> Value | None:
    if isinstance(condition, Const) or x is y:
        return y if _is(condition, False) else x
    if inner := _made_by(condition, ops.NOT):
        return b.emit(ops.SELECT, inner[0], y, x)
    if x.type == BOOL and isinstance(x, Const):
        code, gate = (ops.OR, condition) if x.value else (ops.AND, b.emit(ops.NOT, condition))
        return b.emit(code, gate, y)
    if y.type == BOOL and isinstance(y, Const):
        code, gate = (ops.OR, b.emit(ops.NOT, condition)) if y.value else (ops.AND, condition)
        return b.emit(code, gate, x)
    return None


def _connective(neutral: Const, decisive: Const) -> Rule:
    def rule(b: Emitter, attr: Any, x: Value, y: Value) -> Value | None:
        if x is decisive or y is neutral or x is y:
            return x
        return y if y is decisive or x is neutral else None

    return rule


def _involution(code: OpCode) -> Rule:
    return lambda b, attr, x: next(iter(_made_by(x, code)), None)


def _comparison(on_equal: Const) -> Rule:
    return lambda b, attr, x, y: on_equal if x is y and not is_float(x.type) else None


def _never_negative(value: Value) -> bool:
    if isinstance(value, Const):
        return bool(value.value >= 0)
    return bool(_made_by(value, ops.DIM)) or any(map(_never_negative, _made_by(value, ops.MAX)))


def _of_itself(b: Emitter, attr: Any, x: Value, y: Value) -> Value | None:
    return x if x is y else None


def _max(b: Emitter, attr: Any, x: Value, y: Value) -> Value | None:
    return x if x is y or (is_integer(x.type) and _is(y, 0) and _never_negative(x)) else None


def _wrap(b: Emitter, attr: Any, index: Value, extent: Value) -> Value | None:
    if _never_negative(index):
        return index
    return b.add(extent, index) if isinstance(index, Const) else None


def _convert(b: Emitter, to: Scalar, x: Value) -> Value | None:
    return x if x.type == to else None


def _cast(b: Emitter, to: Type, x: Value) -> Value | None:
    if isinstance(x, Const):
        return zero(to)
    if x.type == to:
        return x
    return next((inner for inner in _made_by(x, ops.CAST) if inner.type == to), None)


def _dim(b: Emitter, axis: int, array: Value) -> Value | None:
    stated = ops.stated_extent(array, axis)
    if isinstance(stated, tuple):
        return b.dim(*stated)
    return stated or (const(0) if isinstance(array, Const) else None)


_RULES: dict[OpCode, Rule] = {
    ops.ADD: _add,
    ops.SUB: _sub,
    ops.MUL: _mul,
    ops.DIV: _div,
    ops.SCALE: _scale,
    ops.ABSORB: _absorb,
    ops.SELECT: _select,
    ops.AND: _connective(TRUE, FALSE),
    ops.OR: _connective(FALSE, TRUE),
    ops.NOT: _involution(ops.NOT),
    ops.NEG: _involution(ops.NEG),
    ops.LT: _comparison(FALSE),
    ops.LE: _comparison(TRUE),
    ops.EQ: _comparison(TRUE),
    ops.NE: _comparison(FALSE),
    ops.MIN: _of_itself,
    ops.MAX: _max,
    ops.MINIMUM: _of_itself,
    ops.MAXIMUM: _of_itself,
    ops.FLOORDIV: lambda b, attr, x, y: x if is_integer(x.type) and _is(y, 1) else None,
    ops.WRAP: _wrap,
    ops.CONVERT: _convert,
    ops.CAST: _cast,
    ops.DIM: _dim,
}
