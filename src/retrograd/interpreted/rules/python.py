"""Python's builtins, and the standard library's ways of calling, looping and caching."""

import builtins
import functools
import itertools
import json
import operator
import queue
import random
import sys
import weakref
from collections.abc import Callable, Hashable
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np

from retrograd.interpreted import hooks, kinks, readback
from retrograd.interpreted.adoption import bare, is_subclassed, lift
from retrograd.interpreted.calls import by_class, call, callee, is_involved
from retrograd.interpreted.conversions import holds_active
from retrograd.interpreted.elementwise import NUMBERS, REALS, SAME, apply, is_complex, rule_for
from retrograd.interpreted.expressions import OPERATORS
from retrograd.interpreted.graph import Array, Scalar, is_active, plain
from retrograd.interpreted.loads import element
from retrograd.interpreted.operators import binary, negative, special_method
from retrograd.interpreted.reach import stripped
from retrograd.interpreted.registry import method, reads, replaces, rule
from retrograd.interpreted.rewriting import rewritten_text
from retrograd.interpreted.runs import refusal, running
from retrograd.interpreted.specials import stepping

_function: Any
_ABS = rule_for("abs")
_add = binary("add")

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
    value.value_.item()  # for its error
    return element(value, value.frame_.offset)


@replaces(float)
def as_float(value: Any = 0.0, /) -> Any:
    if isinstance(value, str | bytes):
        return readback.parsed(float(value))
    if type(value := number(value)) is Scalar:
        return value if type(value.value_) is float else Scalar(float(value.value_), SAME, value)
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
        return hasattr(owner.value_, name)
    return _getattr(owner, name, _hasattr) is not _hasattr


@replaces(abs)
def _abs(value: Any, /) -> Any:
    if type(value) is Scalar and type(value.value_) in REALS and value.value_:
        return Scalar(abs(value.value_), _ABS, value)
    own = getattr(type(value), "__abs__", None)
    is_users = type(own) is type(_abs) and not is_active(value)
    if is_users or is_subclassed(value):
        return call(own if is_users else np.absolute, value)
    return abs(lift(value))


@replaces(sum)
def summed(items: Any, /, start: Any = 0) -> Any:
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
        a, b = x.value_ if type(x) is Scalar else x, y.value_ if type(y) is Scalar else y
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


@replaces(reversed)
def _reversed(items: Any, /) -> Any:
    is_array = type(items) is np.ndarray and items.ndim
    return iter(hooks.iterable(items[::-1])) if is_array else reversed(items)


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


# These only hand on the items of a list.
reads(queue.Queue.put, queue.Queue.get, queue.Queue.empty, queue.Queue.qsize)(lambda *_: ())
reads(queue.Queue.put_nowait, queue.Queue.get_nowait)(lambda *_: ())
reads(random.Random.choice)(lambda *args: tuple(x for x in args if type(x) is not list))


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
        return Scalar, value.number_
    return tuple(map(_key, value)) if isinstance(value, tuple) else value


by_class[type(functools.lru_cache(len))] = _cached


@method("item")
def _item(array: Any, *index: Any) -> Any:
    index = index[0] if index and type(index[0]) is tuple else index
    found = (array.flat[index[0]] if len(index) == 1 else array[index]) if index else number(array)
    return apply(SAME, complex, found) if is_complex(found) else as_float(found)


@method("tolist")
def _tolist(array: Any) -> Any:
    return [_tolist(row) for row in array] if np.ndim(plain(array)) else _item(array)
