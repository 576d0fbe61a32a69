"""Python's builtins, `math`, and the standard library's ways of calling and caching."""

import builtins
import cmath
import functools
import itertools
import json
import math
import operator
import statistics
import sys
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import numpy as np

from retrograd.interpreted import hooks, kinks
from retrograd.interpreted.calls import by_class, call, callee, is_involved
from retrograd.interpreted.elementwise import NUMBERS, REALS, SAME, apply, is_complex, rule_for
from retrograd.interpreted.graph import ACTIVE, Array, Scalar, is_active, plain
from retrograd.interpreted.memory import asarray, element, lift, values_of
from retrograd.interpreted.operators import binary, negative
from retrograd.interpreted.protocols import Shown
from retrograd.interpreted.reach import reaches, stripped
from retrograd.interpreted.registry import method, replaces, rule
from retrograd.interpreted.rewriting import OPERATORS, rewritten_expression
from retrograd.interpreted.runs import refusal, running

_function: Any
_ABS = rule_for("abs")
_add, _multiply = binary("add"), binary("mul")

# They need their caller's frame, or are right as they are.
for _name in "super locals globals vars dir exec breakpoint len range slice id".split():  # noqa: SIM905
    replaces(getattr(builtins, _name))(getattr(builtins, _name))
for _same in (isinstance, issubclass, hasattr, callable, next, sys._getframe):
    replaces(_same)(_same)
for _name in OPERATORS.values():
    replaces(getattr(operator, f"__{_name}__"))(binary(_name))
replaces(operator.neg)(negative)
replaces(operator.getitem)(hooks.item)
replaces(operator.setitem)(hooks.set_item)
replaces(setattr)(hooks.set_attribute)


@replaces(int)
def _int(*args: Any, **keywords: Any) -> Any:
    return int(*map(lift, args), **keywords)


@replaces(eval)
def _eval(source: Any, scope: Any = None, variables: Any = None, /) -> Any:
    if scope is None:
        frame = sys._getframe(1)
        scope, variables = frame.f_globals, frame.f_locals if variables is None else variables
    is_text = isinstance(source, str)
    return eval(rewritten_expression(source, hooks) if is_text else source, scope, variables)


def number(value: Any) -> Any:
    """The number that an array of one element stands for."""
    if type(value := lift(value)) is not Array:
        return value
    value.value.item()  # for its error
    return element(value, value.frame.offset)


@replaces(float)
def _float(value: Any = 0.0, /) -> Any:
    if type(value) is Shown:
        raise refusal("a differentiated value is read back from its text", "use the value itself")
    if type(value := number(value)) is Scalar:
        return value if type(value.value) is float else Scalar(float(value.value), SAME, value)
    own = getattr(type(value), "__float__", None)
    return call(own, value) if type(own) is type(_float) else float(value)


@rule(complex)
def _complex(real: Any = 0, imag: Any = 0) -> Any:
    return apply(SAME, complex, number(real) + 1j * number(imag))


@replaces(type)
def _type(*args: Any, **keywords: Any) -> Any:
    return args[0].__class__ if is_active(args[0]) else type(*args, **keywords)


@replaces(getattr)
def _getattr(owner: Any, name: str, /, *default: Any) -> Any:
    try:
        return hooks.attribute(owner, name)
    except AttributeError:
        if not default:
            raise
        return default[0]


@replaces(abs)
def _abs(value: Any, /) -> Any:
    if type(value) is Scalar and type(value.value) in REALS and value.value:
        return Scalar(abs(value.value), _ABS, value)
    own = getattr(type(value), "__abs__", None)
    is_users = type(own) is type(_abs) and not is_active(value)
    return call(own, value) if is_users else abs(lift(value))


@replaces(sum)
def _sum(items: Any, /, start: Any = 0) -> Any:
    items = list(hooks.iterable(items))
    is_plain = type(start) in NUMBERS and NUMBERS.issuperset(map(type, items))
    return sum(items, start) if is_plain else functools.reduce(_add, items, start)


def _keyed(function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
    if keywords.get("key") is not None:
        keywords["key"] = callee(keywords["key"])
    return function(*map(lift, args), **keywords)


def _extreme(function: Callable[..., Any], sign: int) -> Callable[..., Any]:
    def hook(*args: Any, **keywords: Any) -> Any:
        if len(args) != 2 or keywords:
            return _keyed(function, *args, **keywords)
        x, y = args
        a, b = x.value if type(x) is Scalar else x, y.value if type(y) is Scalar else y
        if type(a) not in NUMBERS or type(b) not in NUMBERS:
            return _keyed(function, x, y)
        if a == b and (a is not x or b is not y):
            return x if kinks.choose_side(x, y, sign) == sign else y
        return y if (b > a if sign > 0 else b < a) else x

    return hook


def _looping(function: Callable[..., Any], /, *iterables: Any, **keywords: Any) -> Any:
    return function(*map(hooks.iterable, iterables), **keywords)


def _applying(function: Callable[..., Any], each: Any, /, *args: Any) -> Any:
    return function(each and callee(each), *map(lift, args))


replaces(max)(_extreme(max, 1))
replaces(min)(_extreme(min, -1))
for _function in (sorted, list.sort):
    replaces(_function)(partial(_keyed, _function))
rule(list.sort)(partial(_keyed, list.sort))
for _function in (zip, enumerate):
    replaces(_function)(partial(_looping, _function))
for _function in (map, filter, functools.reduce, itertools.starmap, itertools.takewhile):
    replaces(_function)(partial(_applying, _function))


@replaces(itertools.accumulate)
def _accumulate(iterable: Any, func: Any = None, *, initial: Any = None) -> Any:
    return itertools.accumulate(lift(iterable), callee(func) if func else _add, initial=initial)


@rule(json.dumps, json.dump)
def _json(value: Any, *file: Any, **keywords: Any) -> Any:
    if file:
        return json.dump(stripped(value), *file, **keywords)
    return Shown(json.dumps(stripped(value), **keywords))


@replaces(json.loads)
def _from_json(text: Any, **keywords: Any) -> Any:
    return _float(text) if type(text) is Shown else json.loads(text, **keywords)


def _cached(wrapper: Any, /, *args: Any, **keywords: Any) -> Any:
    """Differentiated values are keys by their identity, in a cache that lasts for the run."""
    run = running()
    if run is None or not is_involved(args, keywords, wrapper.__wrapped__):
        return wrapper(*args, **keywords)
    known = run.caches.setdefault(wrapper, {})
    if (key := _key((args, *keywords.items()))) not in known:
        known[key] = call(wrapper.__wrapped__, *args, **keywords), args, keywords
    return known[key][0]


def _key(value: Any) -> Hashable:
    if type(value) is Scalar:
        return Scalar, value.number
    return tuple(map(_key, value)) if isinstance(value, tuple) else value


by_class[type(functools.lru_cache(len))] = _cached


def _elementary(function: Any, name: str) -> Callable[..., Any]:
    own, is_root = rule_for(name), name in ("sqrt", "hypot")

    def hook(x: Any, /, *others: Any) -> Any:
        if not others:
            if type(x) is Scalar and (x.value or not is_root):
                return Scalar(function(x.value), own, x)
            if type(x) in NUMBERS:
                return function(x)
        operands = list(map(number, (x, *others)))
        if ACTIVE.isdisjoint(map(type, operands)):
            return function(*operands)
        if name == "log" and others:
            return hook(x) / hook(*others)
        if name == "hypot" and len(others) != 1:
            return functools.reduce(hook, sorted(operands, key=abs, reverse=True), 0.0)
        found = apply(own, function, *operands)
        return kinks.root(found, *operands) if is_root else found

    return hook


_NAMES = "sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh"
for (
    _name
) in f"{_NAMES} asinh acosh atanh atan2 copysign fmod pow hypot erf erfc gamma lgamma".split():
    for _module in (math, cmath):
        if hasattr(_module, _name):
            replaces(getattr(_module, _name))(_elementary(getattr(_module, _name), _name))
rule(math.fabs)(lambda x: kinks.absolute(math.fabs, number(x)))


def _on_values(function: Any, /, *args: Any, **keywords: Any) -> Any:
    return function(*map(values_of, args), **{k: values_of(x) for k, x in keywords.items()})


for _function in (math.isnan, math.isinf, math.isfinite, math.isclose, math.ulp, cmath.isnan):
    rule(_function)(partial(_on_values, _function))
for _function in (math.floor, math.ceil, math.trunc, cmath.isfinite, cmath.isclose):
    rule(_function)(partial(_on_values, _function))

rule(math.degrees)(lambda x: x * (180 / math.pi))
rule(math.radians)(lambda x: x * (math.pi / 180))
rule(math.ldexp)(lambda x, exponent: x * 2.0**exponent)
rule(math.modf)(lambda x: (x - math.trunc(x), float(math.trunc(x))))
rule(math.remainder)(lambda x, y: x - round(x / y) * y)
rule(math.dist)(lambda p, q: call(math.hypot, *(x - y for x, y in zip(p, q, strict=True))))
rule(cmath.phase)(lambda z: call(math.atan2, z.imag, z.real))
rule(cmath.polar)(lambda z: (abs(z), call(cmath.phase, z)))
rule(cmath.rect)(lambda radius, angle: radius * call(cmath.exp, 1j * angle))


@rule(math.frexp)
def _frexp(x: Any) -> Any:
    exponent = math.frexp(plain(x))[1]
    return x * 2.0**-exponent, exponent


@replaces(math.fsum)
def _fsum(items: Any, /) -> Any:
    items = list(map(number, hooks.iterable(items)))
    exact = math.fsum(map(plain, items))
    return Scalar(exact, SAME, _sum(items)) if any(map(is_active, items)) else exact


@replaces(math.prod)
def _prod(items: Any, /, *, start: Any = 1) -> Any:
    return functools.reduce(_multiply, hooks.iterable(items), start)


def _statistic(function: Any, like: Any, options: dict[str, Any], data: Any) -> Any:
    data = list(hooks.iterable(data))
    if not reaches(data):
        return function(data)
    return _float(call(like, asarray(data), **options))


for _function, _like, _options in (
    (statistics.mean, np.mean, {}),
    (statistics.fmean, np.mean, {}),
    (statistics.pvariance, np.var, {}),
    (statistics.pstdev, np.std, {}),
    (statistics.variance, np.var, {"ddof": 1}),
    (statistics.stdev, np.std, {"ddof": 1}),
):
    rule(_function)(partial(_statistic, _function, _like, _options))


@method("item")
def _item(array: Any, *index: Any) -> Any:
    found = (array.flat[index[0]] if len(index) == 1 else array[index]) if index else number(array)
    return apply(SAME, complex, found) if is_complex(found) else _float(found)


@method("tolist")
def _tolist(array: Any) -> Any:
    return [_tolist(row) for row in array] if np.ndim(plain(array)) else _item(array)
