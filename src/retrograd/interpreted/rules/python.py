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
import weakref
from collections.abc import Callable, Hashable
from functools import partial
from importlib import import_module
from types import FunctionType
from typing import Any

import numpy as np

from retrograd.interpreted import hooks, kinks, readback
from retrograd.interpreted.calls import by_class, call, callee, is_involved
from retrograd.interpreted.elementwise import NUMBERS, REALS, SAME, apply, is_complex, rule_for
from retrograd.interpreted.graph import ACTIVE, Array, Scalar, is_active, plain
from retrograd.interpreted.memory import (
    asarray,
    bare,
    element,
    holds_active,
    is_subclassed,
    lift,
    values_of,
)
from retrograd.interpreted.operators import binary, negative, special_method
from retrograd.interpreted.reach import reaches, stripped
from retrograd.interpreted.registry import method, replaces, rule
from retrograd.interpreted.rewriting import OPERATORS, rewritten_text
from retrograd.interpreted.runs import refusal, running
from retrograd.interpreted.specials import stepping

_function: Any
_ABS = rule_for("abs")
_add, _multiply = binary("add"), binary("mul")

# They need their caller's frame, or are right as they are.
for _name in "super locals globals vars dir breakpoint len range slice id".split():  # noqa: SIM905
    replaces(getattr(builtins, _name))(getattr(builtins, _name))
for _same in (isinstance, issubclass, callable, sys._getframe):
    replaces(_same)(_same)
for _name in OPERATORS.values():
    replaces(getattr(operator, f"__{_name}__"))(binary(_name))
replaces(operator.neg)(negative)
replaces(operator.getitem)(hooks.item)
replaces(operator.setitem)(hooks.set_item)
replaces(setattr)(hooks.set_attribute)
replaces(object.__setattr__)(hooks.store_attribute)


@replaces(next)
def _next(iterator: Any, /, *default: Any) -> Any:
    is_own = type(getattr(type(iterator), "__next__", None)) is FunctionType
    return next(stepping(iterator) if is_own else iterator, *default)


@replaces(iter)
def _iter(value: Any, /, *sentinel: Any) -> Any:
    if sentinel:
        return iter(callee(value), *sentinel)
    own = special_method(value, "__iter__")
    return own(value) if own else iter(hooks.iterable(value))


@replaces(memoryview)
def _memoryview(value: Any, /) -> Any:
    if holds_active(value):
        raise refusal("a differentiated array gives its memory to native code")
    view = memoryview(value)
    if run := running():
        run.exports.append(weakref.ref(view))
    return view


@replaces(int)
def _int(*args: Any, **keywords: Any) -> Any:
    return int(*map(lift, args), **keywords)


def _running_text(run: Any, source: Any, scope: Any = None, variables: Any = None, /) -> Any:
    if scope is None:
        frame = sys._getframe(1)
        scope, variables = frame.f_globals, frame.f_locals if variables is None else variables
    if isinstance(source, str):
        source = rewritten_text(readback.parsed_code(source), run.__name__, hooks)
    return run(source, scope, variables)


for _function in (eval, exec):
    replaces(_function)(partial(_running_text, _function))


def number(value: Any) -> Any:
    """The number that an array of one element, or an object with a `__float__`, stands for."""
    if type(value) is Scalar or type(value) in NUMBERS:
        return value
    if type(value := bare(value)) is not Array:
        own = special_method(value, "__float__")
        return own(value) if own else value
    value.value.item()  # for its error
    return element(value, value.frame.offset)


@replaces(float)
def _float(value: Any = 0.0, /) -> Any:
    if isinstance(value, str | bytes):
        return readback.parsed(float(value))
    if type(value := number(value)) is Scalar:
        return value if type(value.value) is float else Scalar(float(value.value), SAME, value)
    return float(value)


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


@replaces(hasattr)
def _hasattr(owner: Any, name: str, /) -> bool:
    if is_active(owner):
        return hasattr(owner.value, name)
    return _getattr(owner, name, _hasattr) is not _hasattr


@replaces(abs)
def _abs(value: Any, /) -> Any:
    if type(value) is Scalar and type(value.value) in REALS and value.value:
        return Scalar(abs(value.value), _ABS, value)
    own = getattr(type(value), "__abs__", None)
    is_users = type(own) is type(_abs) and not is_active(value)
    if is_users or is_subclassed(value):
        return call(own if is_users else np.absolute, value)
    return abs(lift(value))


@replaces(sum)
def _sum(items: Any, /, start: Any = 0) -> Any:
    items = list(hooks.iterable(items))
    is_plain = type(start) in NUMBERS and NUMBERS.issuperset(map(type, items))
    return sum(items, start) if is_plain else functools.reduce(_add, items, start)


def _keyed(function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
    if keywords.get("key") is not None:
        keywords["key"] = callee(keywords["key"])
    else:
        keywords["key"] = hooks.seen
    is_iterated = len(args) == 1 and function is not list.sort
    return function(*map(hooks.iterable if is_iterated else lift, args), **keywords)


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


def _applying(function: Callable[..., Any], each: Any, items: Any, /, *args: Any) -> Any:
    return function(each and callee(each), hooks.iterable(items), *map(lift, args))


replaces(max)(_extreme(max, 1))
replaces(min)(_extreme(min, -1))
for _function in (sorted, list.sort):
    replaces(_function)(partial(_keyed, _function))
rule(list.sort)(partial(_keyed, list.sort))
for _function in (
    zip,
    enumerate,
    list,
    tuple,
    itertools.chain,
    itertools.cycle,
    itertools.islice,
    itertools.pairwise,
):
    replaces(_function)(partial(_looping, _function))
for _function in (map, filter, functools.reduce, itertools.starmap, itertools.takewhile):
    replaces(_function)(partial(_applying, _function))


@replaces(itertools.accumulate)
def _accumulate(iterable: Any, func: Any = None, *, initial: Any = None) -> Any:
    return itertools.accumulate(lift(iterable), callee(func) if func else _add, initial=initial)


@rule(json.dumps, json.dump)
def _json(value: Any, *file: Any, **keywords: Any) -> Any:
    readback.note_values(value)
    return (json.dump if file else json.dumps)(stripped(value), *file, **keywords)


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
        if name == "copysign":
            return kinks.with_sign_of(found, *operands)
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
rule(math.remainder)(lambda x, y: x - round(x / y) * y)
rule(math.dist)(lambda p, q: call(math.hypot, *(x - y for x, y in zip(p, q, strict=True))))
rule(cmath.phase)(lambda z: call(math.atan2, z.imag, z.real))
rule(cmath.polar)(lambda z: (abs(z), call(cmath.phase, z)))
rule(cmath.rect)(lambda radius, angle: radius * call(cmath.exp, 1j * angle))


@rule(math.modf)
def _modf(x: Any) -> Any:
    fraction, whole = math.modf(stripped(x))
    return call(float, x) - whole if math.isfinite(whole) else fraction, whole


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
rule(statistics.harmonic_mean)(lambda data: 1 / call(statistics.mean, [1 / x for x in data]))


@rule(statistics.NormalDist.inv_cdf)
def _quantile(self: Any, p: Any) -> Any:
    standard = _float(call(import_module("scipy.special").ndtri, p))
    return self.mean + self.stdev * standard


@method("item")
def _item(array: Any, *index: Any) -> Any:
    found = (array.flat[index[0]] if len(index) == 1 else array[index]) if index else number(array)
    return apply(SAME, complex, found) if is_complex(found) else _float(found)


@method("tolist")
def _tolist(array: Any) -> Any:
    return [_tolist(row) for row in array] if np.ndim(plain(array)) else _item(array)
