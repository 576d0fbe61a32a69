"""Calls of ufuncs: an op of the table of partials, or a few of them."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from retrograd.interpreted import kinks, polar
from retrograd.interpreted.adoption import lift
from retrograd.interpreted.calls import by_class, call, compiled_or_refused
from retrograd.interpreted.conversions import (
    asarray,
    holds_active,
    holds_objects,
    is_foreign,
    operand,
)
from retrograd.interpreted.elementwise import (
    CONJUGATE,
    NUMBERS,
    SAME,
    apply,
    copy,
    is_complex,
    op,
    rule_for,
)
from retrograd.interpreted.graph import Array, Scalar, is_active, plain
from retrograd.interpreted.operators import arithmetic, negative, special_method
from retrograd.interpreted.reach import reaches
from retrograd.interpreted.registry import find, method, replaces, rule
from retrograd.interpreted.rules.results import delivered, named
from retrograd.interpreted.runs import refusal
from retrograd.interpreted.subclasses import has_subclassed, with_classes

_SAME_NAME = """add sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh
    cosh tanh asinh acosh atanh atan2 hypot copysign fmod mod pow minimum maximum"""
_function: Any
OPS: dict[Any, str] = {getattr(np, name): name for name in _SAME_NAME.split()}
OPS |= {np.subtract: "sub", np.multiply: "mul", np.divide: "div", np.negative: "neg"}
OPS |= {np.float_power: "pow"}
_PLAIN = NUMBERS | {np.ndarray}
_FLAT = frozenset(named("floor ceil trunc rint sign floor_divide spacing"))


def _ufunc(ufunc: Any, /, *args: Any, **keywords: Any) -> Any:
    if len(args) == 1 and not keywords:
        if type(x := args[0]) in NUMBERS:
            return ufunc(x)
        if type(x) is Scalar and ufunc in OPS:
            found = Scalar(ufunc(x.value_), rule_for(OPS[ufunc]), x)
            return kinks.root(found, x) if ufunc is np.sqrt and not found.value_ else found
        if type(x) is Array and ufunc in OPS and ufunc is not np.sqrt:
            return apply(rule_for(OPS[ufunc]), ufunc, x)
    is_made = ufunc.ntypes == 1 and ufunc.types[0].endswith("O")  # by `frompyfunc`
    if is_made or any(map(holds_objects, args)):
        return ufunc(*(asarray(x, object) if holds_active(x) else x for x in args), **keywords)
    if _PLAIN.issuperset(map(type, args)) or not reaches(*args):
        if not any(map(holds_active, (*args, keywords.get("out")))):
            return ufunc(*args, **keywords)
    elif (other := next(filter(is_foreign, args), None)) is not None:
        return call(type(other).__array_ufunc__, other, ufunc, "__call__", *args, **keywords)
    elif not isinstance(args[0], np.ndarray) and (own := special_method(args[0], ufunc.__name__)):
        return own(*args)  # NumPy asks an object for its own `sqrt`
    if has_subclassed((*args, keywords.get("out"))):
        return with_classes(partial(_ufunc, ufunc), ufunc, args, keywords)
    operands = list(map(operand, args[: ufunc.nin]))
    if ufunc is np.vecdot:
        operands = [np.moveaxis(each, keywords.get("axis", -1), -1) for each in operands]
        keywords.pop("axis", None)
    out, where = keywords.pop("out", args[ufunc.nin :] or None), keywords.pop("where", True)
    out = lift(out[0] if type(out) is tuple and len(out) == 1 else out)
    if (dtype := keywords.pop("dtype", None)) is not None:
        dtype = dtype.type if isinstance(dtype, type(np.dtype)) else dtype
        operands = [asarray(each, dtype) for each in operands]
    if ufunc.signature:  # NumPy's own source names the loop that its operands would choose
        keywords.pop("signature", None)
    if not keywords.keys() <= {"casting", "subok", "order"} or type(out) is tuple:
        raise refusal(f"`{ufunc.__name__}` has no rule for these keywords")
    if where is True:
        found, order = _computed(ufunc, operands), keywords.get("order", "K")
        return delivered(found if order == "K" else copy(found, order), out)
    with np.errstate(all="ignore"):
        found = _computed(ufunc, operands)
    return delivered(call(np.where, where, found, 0 if out is None or out is ... else out), out)


def _computed(ufunc: Any, operands: list[Any]) -> Any:
    if any(map(is_active, operands)):
        own = find(ufunc)
        if own and (found := own(*operands)) is not NotImplemented:
            return found
        if ufunc in OPS:
            return apply(rule_for(OPS[ufunc]), ufunc, *operands)
        is_test = all(each.endswith(("?", "O")) for each in ufunc.types)
        if not (is_test or ufunc in _FLAT):
            return compiled_or_refused(ufunc, *operands)
    return ufunc(*map(plain, operands))


by_class[np.ufunc] = _ufunc
replaces(np.frompyfunc)(lambda f, /, *args, **more: np.frompyfunc(partial(call, f), *args, **more))


def valued(function: Any, formula: Callable[..., Any]) -> None:
    """The function's own value, with the derivative of a formula for it."""

    @rule(function)
    def computed(*operands: Any) -> Any:
        value = function(*map(plain, operands))
        with np.errstate(all="ignore"):
            found = formula(*operands)
        return apply(SAME, lambda _: value, found) if is_active(found) else value


def choose(condition: Any, x: Any, y: Any) -> Any:
    return op("select", np.asarray(condition)[()], x, y)


def _log_add_exp(x: Any, y: Any) -> Any:
    """`logaddexp`, which takes one side at a tie, where the function is smooth."""
    high, low = choose(x < y, y, x), choose(x < y, x, y)
    return high + np.log1p(np.exp(choose(np.isinf(high), -np.inf, low - high)))


valued(np.logaddexp, _log_add_exp)
valued(np.logaddexp2, lambda x, y: _log_add_exp(x * math.log(2), y * math.log(2)) / math.log(2))
valued(np.fmax, partial(kinks.extreme, sign=1, skips_nan=True))
valued(np.fmin, partial(kinks.extreme, sign=-1, skips_nan=True))
valued(np.heaviside, lambda x, at_zero: choose(x == 0, at_zero, 0.0))
valued(np.nextafter, lambda x, _: x)
valued(np.ldexp, lambda x, n: x * np.exp2(n // 2) * np.exp2(n - n // 2))  # 2**n may overflow
for _function in (np.deg2rad, np.radians):
    valued(_function, lambda x: x * (math.pi / 180))
for _function in (np.rad2deg, np.degrees):
    valued(_function, lambda x: x * (180 / math.pi))

rule(np.square)(lambda x: apply(rule_for("mul"), np.multiply, x, x))
rule(np.negative)(negative)
rule(np.subtract)(
    lambda x, y: arithmetic("sub")(x, y) if Array in (type(x), type(y)) else NotImplemented
)
rule(np.reciprocal)(lambda x: apply(rule_for("div"), np.divide, 1, x))
rule(np.positive)(partial(apply, SAME, np.positive))
rule(np.divmod)(lambda x, y: (np.floor_divide(x, y), np.mod(x, y)))
rule(np.modf)(lambda x: (np.fmod(np.where(np.isinf(x), 0, x), 1), np.trunc(x)))
rule(np.absolute, np.fabs)(
    lambda x: kinks.modulus(np.abs, x) if is_complex(x) else kinks.absolute(np.abs, x)
)
rule(np.maximum)(partial(kinks.extreme, sign=1))
rule(np.minimum)(partial(kinks.extreme, sign=-1))
rule(np.sign)(lambda z: z / choose(z == 0, 1, abs(z)) if is_complex(z) else kinks.signed(z))
rule(np.sqrt)(lambda x: kinks.root(apply(rule_for("sqrt"), np.sqrt, x), x))
rule(np.arctan2)(lambda y, x: polar.angle(apply(rule_for("atan2"), np.arctan2, y, x), y, x))
rule(np.hypot)(lambda x, y: kinks.root(apply(rule_for("hypot"), np.hypot, x, y), x, y))
rule(np.copysign)(
    lambda x, y: kinks.with_sign_of(apply(rule_for("copysign"), np.copysign, x, y), x, y)
)
rule(np.conjugate)(partial(apply, CONJUGATE, np.conjugate))
method("conj", "conjugate")(lambda z: np.conjugate(z) if is_complex(z) else z)
rule(np.sinc)(lambda x: compiled_or_refused(np.sinc, operand(x)))
