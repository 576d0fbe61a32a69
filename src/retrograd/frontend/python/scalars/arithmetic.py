"""Operators on scalars: Python's rules where all operands are Python's, and otherwise NumPy's."""

import ast
import operator
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from types import UnionType
from typing import Any

import numpy as np

from retrograd.frontend.core.conversions import as_number, cast, numpy_types
from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.operations import truth
from retrograd.frontend.core.overflow import Wrapping
from retrograd.frontend.core.values import (
    Number,
    Object,
    literal,
    python_constant,
)
from retrograd.frontend.python.scalars.float_errors import check_operator
from retrograd.frontend.python.scalars.numba import promoted_by_numba
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import Const, OpCode, Value, const
from retrograd.ir.types import BOOL, F64, I64, is_float
from retrograd.trees.kinds import Static

# Float powers that are worked out as products: those that round once, and those within 2 ulp.
_EXACT_PRODUCTS = range(-1, 3)
_CLOSE_PRODUCTS = range(-2, 5)
_LARGEST_FOLDED_EXPONENT = 4096
_WRAPPING = (ops.ADD, ops.SUB, ops.MUL, ops.POW, ops.SHL)
_OVERFLOW = "the integer does not fit in 64 bits; compute with floats, or mask the result with &"
_ZERO_DIVISOR = {
    ops.DIV: "division by zero",
    ops.FLOORDIV: "integer division or modulo by zero",
    ops.MOD: "integer modulo by zero",
}


@dataclass(frozen=True, slots=True)
class Operator:
    """One binary operator in Python, in NumPy and in the IR."""

    python: Callable[[Any, Any], Any]
    ufunc: np.ufunc
    code: OpCode
    method: str


OPERATORS: dict[type[ast.AST], Operator] = {
    ast.Add: Operator(operator.add, np.add, ops.ADD, "add"),
    ast.Sub: Operator(operator.sub, np.subtract, ops.SUB, "sub"),
    ast.Mult: Operator(operator.mul, np.multiply, ops.MUL, "mul"),
    ast.Div: Operator(operator.truediv, np.divide, ops.DIV, "truediv"),
    ast.FloorDiv: Operator(operator.floordiv, np.floor_divide, ops.FLOORDIV, "floordiv"),
    ast.Mod: Operator(operator.mod, np.remainder, ops.MOD, "mod"),
    ast.Pow: Operator(operator.pow, np.power, ops.POW, "pow"),
    ast.LShift: Operator(operator.lshift, np.left_shift, ops.SHL, "lshift"),
    ast.RShift: Operator(operator.rshift, np.right_shift, ops.SHR, "rshift"),
    ast.BitAnd: Operator(operator.and_, np.bitwise_and, ops.AND, "and"),
    ast.BitOr: Operator(operator.or_, np.bitwise_or, ops.OR, "or"),
    ast.BitXor: Operator(operator.xor, np.bitwise_xor, ops.XOR, "xor"),
}


def binary(frame: Frame, op: Operator, left: Object, right: Object) -> Object:
    if frame.numba:
        left, right = promoted_by_numba(frame, op.code, left, right)
    match left, right:
        case (
            Static(type() | UnionType() as one),
            Static(type() | UnionType() | None as other),
        ) if op.code is ops.OR:
            return Static(one | other)
    if (folded := _fold(op, python_constant(left), python_constant(right))) is not None:
        return folded
    if not (_is_python(left) and _is_python(right)):
        return apply_ufunc(frame, op, left, right)
    logical = op.code in (ops.AND, ops.OR, ops.XOR)
    if not logical:
        left, right = _bool_as_int(frame, left), _bool_as_int(frame, right)
    if op.code is ops.POW and (python_constant(right) or 0) < 0:
        right = literal(float(python_constant(right)))
    if isinstance(right, Number) and right.type == I64 and not _is_float(left):
        b = frame.b
        if op.code in _ZERO_DIVISOR:
            b.check(b.emit(ops.NE, right.value, 0), ZeroDivisionError, _ZERO_DIVISOR[op.code])
        elif op.code in (ops.SHL, ops.SHR):
            b.check(b.emit(ops.LE, 0, right.value), ValueError, "negative shift count")
    result = _apply(frame, op, left, right)
    if result.type == I64 and op.code in _WRAPPING and not (_is_ours(frame) or frame.numba):
        _check_overflow(frame, op.code, cast(frame, left, I64), cast(frame, right, I64), result)
    elif result.type == F64:
        check_operator(frame, op.code, left, right, result)
    return Number(result)


def _is_ours(frame: Frame) -> bool:
    """Whether it is the library's code, or a closure of it."""
    return frame.in_library or str(frame.function.__module__).startswith("retrograd.library.")


def _check_overflow(frame: Frame, code: OpCode, x: Value, y: Value, result: Value) -> None:
    """See Note [Overflow]."""
    b, session, site = frame.b, frame.session, frame.site
    if frame.parallel and isinstance(frame.node, ast.AugAssign):  # a reduction must not be read
        return
    if session.overflowing is None:
        in_loop = not all(block.conditional for block in b.blocks[1:])
        session.wrapping.setdefault(result, []).append(Wrapping(site, code.name, (x, y), in_loop))
    elif site in session.overflowing:
        b.check(_fits(b, code, x, y, result), OverflowError, _OVERFLOW)


def _fits(b: Builder, code: OpCode, x: Value, y: Value, result: Value) -> Value:
    if code is ops.SHL:
        return b.emit(ops.EQ, b.emit(ops.SHR, result, y), x)
    # What has wrapped is off by a multiple of 2**64, which even floats can see.
    rough = b.emit(code, b.coerce(x, F64), b.coerce(y, F64))
    return b.emit(ops.LT, b.emit(ops.ABS, b.sub(rough, b.coerce(result, F64))), 2.0**62)


def apply_ufunc(frame: Frame, op: Operator, left: Object, right: Object) -> Number:
    """The operator as NumPy computes it."""
    result = _apply(frame, op, left, right)
    if op.code in _ZERO_DIVISOR and not is_float(result.type):
        message = f"divide by zero encountered in {op.ufunc.__name__}"
        frame.b.check(truth(frame, right), RuntimeWarning, message)
    return Number(result, weak=False)


def on_elements(frame: Frame, op: Operator, left: Object, right: Object) -> Number:
    """The operator on elements of arrays, where NumPy takes two powers as `sqrt` and `square`."""
    result = apply_ufunc(frame, op, left, right)
    if op.code is ops.POW and python_constant(right) == 0.5:
        return Number(frame.b.emit(ops.SQRT, cast(frame, left, result.type)), weak=False)
    if op.code is ops.POW and python_constant(right) == 2 and not is_float(result.type):
        return Number(frame.b.coerce(result.value, numpy_types(frame, np.square, left)[-1]), False)
    return result


def _apply(frame: Frame, op: Operator, left: Object, right: Object) -> Value:
    b, code = frame.b, op.code
    *_, type = types = numpy_types(frame, op.ufunc, left, right)
    x, y = cast(frame, left, types[0]), cast(frame, right, types[1])
    if type == BOOL:
        code = {ops.ADD: ops.OR, ops.MUL: ops.AND}.get(code, code)
    if code is ops.POW:
        return _float_power(frame, x, y) if is_float(type) else _integer_power(b, x, y)
    loose = is_float(type) and code in (ops.ADD, ops.SUB) and not frame.session.strict_float
    return b.emit(code, x, y, attr=ops.Rounding.LOOSE if loose else None)


def unary(frame: Frame, op: ast.unaryop, operand: Object) -> Object:
    """`+x`, `-x` or `~x`."""
    if isinstance(op, ast.USub) and (known := python_constant(operand)) is not None:
        return literal(-known)
    number = as_number(frame, _bool_as_int(frame, operand))
    ufunc = {ast.UAdd: np.positive, ast.USub: np.negative}.get(type(op), np.invert)
    numpy_types(frame, ufunc, number)
    if isinstance(op, ast.UAdd):
        return number
    code = ops.NEG if isinstance(op, ast.USub) else ops.NOT
    return Number(frame.b.emit(code, number.value), number.weak)


def _is_python(value: Object) -> bool:
    return value.weak if isinstance(value, Number) else isinstance(value, Static)


def _is_float(value: Object) -> bool:
    return isinstance(value, Number) and is_float(value.type)


def _bool_as_int(frame: Frame, value: Object) -> Object:
    if isinstance(value, Number) and value.weak and value.type == BOOL:
        return Number(frame.b.coerce(value.value, I64))
    return value


def _fold(op: Operator, x: Any, y: Any) -> Object | None:
    """Let Python work out constants, so that `2 ** 64 - 1` and `10 ** 20 * 1.0` are exact."""
    if x is None or y is None or (op.code in (ops.POW, ops.SHL) and y > _LARGEST_FOLDED_EXPONENT):
        return None
    with suppress(ArithmeticError, TypeError, ValueError):
        if not isinstance(result := op.python(x, y), complex):
            return literal(result)
    return None


def _product(b: Builder, x: Value, count: int) -> Value:
    if count < 2:
        return x if count else const(1, x.type)
    half = _product(b, x, count // 2)
    square = b.mul(half, half)
    return b.mul(square, x) if count % 2 else square


def _float_power(frame: Frame, x: Value, y: Value) -> Value:
    b = frame.b
    products = _EXACT_PRODUCTS if frame.session.strict_float else _CLOSE_PRODUCTS
    if isinstance(y, Const) and y.value in products:
        if y.value >= 0:
            return _product(b, x, int(y.value))
        return _product(b, b.emit(ops.DIV, 1, x), -int(y.value))
    return b.emit(ops.POW, x, y)


def _integer_power(b: Builder, x: Value, y: Value) -> Value:
    message = "an integer to a negative integer power is not supported; make the base a float"
    b.check(b.emit(ops.LE, 0, y), ValueError, message)
    if isinstance(y, Const):
        return _product(b, x, max(y.value, 0))

    def square_and_multiply(trip: Value, power: Value, base: Value, bits: Value) -> list[Value]:
        odd = b.emit(ops.NE, b.emit(ops.AND, bits, 1), 0)
        power = b.emit(ops.SELECT, odd, b.mul(power, base), power)
        bits = b.emit(ops.SHR, bits, 1)
        return [b.emit(ops.NE, bits, 0), power, b.mul(base, base), bits]

    return b.while_loop(b.emit(ops.NE, y, 0), [const(1, x.type), x, y], square_and_multiply)[1]
