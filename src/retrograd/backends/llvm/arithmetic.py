"""Elementwise ops. Each is total, since it may be computed where the source would not."""

from collections.abc import Callable, Sequence
from typing import Any

from retrograd.backends.llvm import elementary
from retrograd.backends.llvm.layout import element_name, number
from retrograd.backends.llvm.text import Code, Module, Reg
from retrograd.ir import ops
from retrograd.ir.nodes import Op, OpCode
from retrograd.ir.types import Scalar
from retrograd.runtime import loader

Rule = Callable[..., Reg]  # (code, the operands' type, *operands)


def elementwise(code: Code, op: Op, operands: Sequence[Reg]) -> Reg:
    source, result = op.args[-1].type, op.result.type
    assert isinstance(source, Scalar)
    assert isinstance(result, Scalar)
    if op.code is ops.CONVERT:
        return code.splat(convert(code, operands[0], source, result), result.lanes)
    operands = [code.splat(operand, result.lanes) for operand in operands]
    return apply(code, op.code, source.with_lanes(result.lanes), *operands, attr=op.attr)


def apply(code: Code, opcode: OpCode, type: Scalar, *operands: Reg, attr: Any = None) -> Reg:
    if attr is ops.Rounding.REORDER and type.kind == "f":
        return _reordered(code, opcode, *operands)
    if rule := _RULES.get(opcode):
        return rule(code, type, *operands)
    return elementary.apply(code, opcode.name, type, *operands)


def total(code: Code, x: Reg) -> Reg:
    if x.element in ("float", "double"):
        call = f"call reassoc {x.element} @llvm.vector.reduce.fadd({x.element} -0.0, {x})"
        return code.let(x.element, call)
    return code.call(x.element, f"llvm.vector.reduce.{'or' if x.element == 'i1' else 'add'}", x)


def calls_libm(opcode: OpCode, module: Module) -> bool:
    is_function = opcode.elementwise and opcode is not ops.CONVERT and opcode not in _RULES
    return is_function and not elementary.is_approximated(opcode.name, module)


def convert(code: Code, x: Reg, source: Scalar, target: Scalar) -> Reg:
    name = element_name(target)
    if target.kind == "b":
        return code.compare("une" if source.kind == "f" else "ne", x, number(0, source))
    if source.kind == target.kind == "f":
        return code.cast("fpext" if target.bits > source.bits else "fptrunc", x, name)
    if target.kind == "f":
        return code.cast("sitofp" if source.kind == "i" else "uitofp", x, name)
    if source.kind == "f" and target.bits < 64 and (target.kind, target.bits) != ("i", 32):
        # As in NumPy, -1.0 wraps to 255, where a GPU's own conversion would stop at 0.
        wide = Scalar("i", 64 if target.bits == 32 else 32, target.lanes)
        return convert(code, convert(code, x, source, wide), wide, target)
    if source.kind == "f":
        maybe_poison = code.cast("fptosi" if target.kind == "i" else "fptoui", x, name)
        return code.let(maybe_poison.type, f"freeze {maybe_poison}")
    if target.bits < source.bits:
        return code.cast("trunc", x, name)
    return code.cast("sext" if source.kind == "i" else "zext", x, name)


def _reordered(code: Code, opcode: OpCode, x: Reg, y: Reg, *addend: Reg) -> Reg:
    if opcode is ops.FMA:
        x, y = addend[0], code.binary("fmul contract", x, y)
    return code.binary(f"{'fsub' if opcode is ops.SUB else 'fadd'} reassoc contract nsz", x, y)


def _by_kind(floats: Rule, signed: Rule, unsigned: Rule | None = None) -> Rule:
    rules = {"f": floats, "i": signed}
    return lambda code, type, *xs: rules.get(type.kind, unsigned or signed)(code, type, *xs)


def _instruction(name: str) -> Rule:
    return lambda code, type, x, y: code.binary(name, x, y)


def _intrinsic(name: str, *flags: Reg) -> Rule:
    return lambda code, type, *xs: code.intrinsic(name, *xs, *flags)


def _comparison(*predicates: str) -> Rule:
    def rule(predicate: str) -> Rule:
        return lambda code, type, x, y: code.compare(predicate, x, y)

    return _by_kind(*map(rule, predicates))


def _second_if(predicate: str) -> Rule:
    return lambda code, type, x, y: code.select(code.compare(predicate, y, x), y, x)


def _first_if_nan_or(predicate: str) -> Rule:
    def rule(code: Code, type: Scalar, x: Reg, y: Reg) -> Reg:
        first = code.binary("or", code.compare(predicate, x, y), code.compare("uno", x, x))
        return code.select(first, x, y)

    return rule


def _fma(code: Code, type: Scalar, x: Reg, y: Reg, z: Reg) -> Reg:
    if code.module.approximate or loader.has_fma():  # a GPU fuses, whatever its host
        return code.intrinsic("fma", x, y, z)
    return code.binary("fadd", code.binary("fmul", x, y), z)


def _divisor(y: Reg) -> int:
    """The value of a positive literal, else 0."""
    return max(int(y.name), 0) if y.is_literal and y.lanes == 1 else 0


def _signed_quotient(code: Code, type: Scalar, x: Reg, y: Reg) -> Reg:
    zero, one, top = number(0, type), number(1, type), number(type.bits - 1, type)
    if divisor := _divisor(y):
        if divisor.bit_count() == 1:
            return code.binary("ashr", x, number(divisor.bit_length() - 1, type))
        sign = code.binary("ashr", x, top)  # for a negative x, x // y == ~(~x // y)
        return code.binary("xor", code.binary("udiv", code.binary("xor", x, sign), y), sign)
    traps, safe = _safe_signed_divisor(code, type, y)
    _, floors = _truncated_remainder(code, type, x, safe)
    quotient = code.binary("sub", code.binary("sdiv", x, safe), code.select(floors, one, zero))
    return code.select(traps, code.binary("mul", x, y), quotient)


def _signed_remainder(code: Code, type: Scalar, x: Reg, y: Reg) -> Reg:
    if divisor := _divisor(y):
        if divisor.bit_count() == 1:
            return code.binary("and", x, number(divisor - 1, type))
        return code.binary("sub", x, code.binary("mul", _signed_quotient(code, type, x, y), y))
    remainder, floors = _truncated_remainder(code, type, x, _safe_signed_divisor(code, type, y)[1])
    return code.select(floors, code.binary("add", remainder, y), remainder)


def _safe_signed_divisor(code: Code, type: Scalar, y: Reg) -> tuple[Reg, Reg]:
    """Whether `y` is 0 or -1, which can trap, and a divisor that is 1 instead."""
    one = number(1, type)
    traps = code.compare("ule", code.binary("add", y, one), one)
    return traps, code.select(traps, one, y)


def _truncated_remainder(code: Code, type: Scalar, x: Reg, y: Reg) -> tuple[Reg, Reg]:
    """C's remainder, and whether flooring gives another."""
    zero, remainder = number(0, type), code.binary("srem", x, y)
    signs_differ = code.compare("slt", code.binary("xor", remainder, y), zero)
    return remainder, code.binary("and", code.compare("ne", remainder, zero), signs_differ)


def _unsigned_division(name: str) -> Rule:
    def rule(code: Code, type: Scalar, x: Reg, y: Reg) -> Reg:
        zero, safe = number(0, type), code.intrinsic("umax", y, number(1, type))
        return code.select(code.compare("eq", y, zero), zero, code.binary(name, x, safe))

    return rule


def _fmod(code: Code, type: Scalar, x: Reg, y: Reg) -> tuple[Reg, Reg]:
    """C's remainder, and whether flooring gives another."""
    zero, remainder = number(0, type), code.binary("frem", x, y)
    negatives = code.compare("olt", y, zero), code.compare("olt", remainder, zero)
    inexact = code.compare("une", remainder, zero)
    return remainder, code.binary("and", inexact, code.binary("xor", *negatives))


def _float_remainder(code: Code, type: Scalar, x: Reg, y: Reg) -> Reg:
    remainder, floors = _fmod(code, type, x, y)
    adjusted = code.select(floors, code.binary("fadd", remainder, y), remainder)
    return code.intrinsic("copysign", adjusted, y)


def _float_quotient(code: Code, type: Scalar, x: Reg, y: Reg) -> Reg:
    """Python's: it agrees with the remainder, which floor(x / y) need not."""
    zero, one, plain = number(0, type), number(1, type), code.binary("fdiv", x, y)
    remainder, floors = _fmod(code, type, x, y)
    near = code.binary("fdiv", code.binary("fsub", x, remainder), y)
    near = code.select(floors, code.binary("fsub", near, one), near)
    below = code.intrinsic("floor", near)
    rounds_up = code.compare("ogt", code.binary("fsub", near, below), number(0.5, type))
    whole = code.select(rounds_up, code.binary("fadd", below, one), below)
    signed_zero = code.intrinsic("copysign", zero, plain)
    whole = code.select(code.compare("oeq", near, zero), signed_zero, whole)
    return code.select(code.compare("oeq", y, zero), plain, whole)


def _logical_shift(name: str) -> Rule:
    def rule(code: Code, type: Scalar, x: Reg, y: Reg) -> Reg:
        fits = code.compare("ult", y, number(type.bits, type))
        return code.select(fits, code.binary(name, x, y), number(0, type))

    return rule


def _shift_right(code: Code, type: Scalar, x: Reg, y: Reg) -> Reg:
    if type.kind == "u":
        return _logical_shift("lshr")(code, type, x, y)
    return code.binary("ashr", x, code.intrinsic("umin", y, number(type.bits - 1, type)))


def _wrap(code: Code, type: Scalar, index: Reg, extent: Reg) -> Reg:
    negative = code.compare("slt", index, number(0, type))
    return code.select(negative, code.binary("add", index, extent), index)


_RULES: dict[OpCode, Rule] = {
    ops.ADD: _by_kind(_instruction("fadd"), _instruction("add")),
    ops.SUB: _by_kind(_instruction("fsub"), _instruction("sub")),
    # A product fuses only into a sum that also allows it.
    ops.MUL: _by_kind(_instruction("fmul contract"), _instruction("mul")),
    ops.DIV: _instruction("fdiv"),
    ops.FMA: _fma,
    ops.NEG: _by_kind(
        lambda code, type, x: code.let(x.type, f"fneg {x}"),
        lambda code, type, x: code.binary("sub", number(0, type), x),
    ),
    ops.ABS: _by_kind(
        _intrinsic("fabs"), _intrinsic("abs", Reg("i1", "false")), lambda code, type, x: x
    ),
    ops.FLOORDIV: _by_kind(_float_quotient, _signed_quotient, _unsigned_division("udiv")),
    ops.MOD: _by_kind(_float_remainder, _signed_remainder, _unsigned_division("urem")),
    ops.FMOD: _instruction("frem"),
    ops.MIN: _by_kind(_second_if("olt"), _intrinsic("smin"), _intrinsic("umin")),
    ops.MAX: _by_kind(_second_if("ogt"), _intrinsic("smax"), _intrinsic("umax")),
    ops.MINIMUM: _by_kind(_first_if_nan_or("olt"), _intrinsic("smin"), _intrinsic("umin")),
    ops.MAXIMUM: _by_kind(_first_if_nan_or("ogt"), _intrinsic("smax"), _intrinsic("umax")),
    ops.FLOOR: _intrinsic("floor"),
    ops.CEIL: _intrinsic("ceil"),
    ops.TRUNC: _intrinsic("trunc"),
    ops.RINT: _intrinsic("rint"),
    ops.COPYSIGN: _intrinsic("copysign"),
    ops.SQRT: _intrinsic("sqrt"),
    ops.AND: _instruction("and"),
    ops.OR: _instruction("or"),
    ops.XOR: _instruction("xor"),
    ops.NOT: lambda code, type, x: code.binary("xor", x, number(-1, type)),
    ops.SHL: _logical_shift("shl"),
    ops.SHR: _shift_right,
    ops.WRAP: _wrap,
    ops.LT: _comparison("olt", "slt", "ult"),
    ops.LE: _comparison("ole", "sle", "ule"),
    ops.EQ: _comparison("oeq", "eq"),
    ops.NE: _comparison("une", "ne"),
    ops.SELECT: lambda code, type, condition, x, y: code.select(condition, x, y),
}
