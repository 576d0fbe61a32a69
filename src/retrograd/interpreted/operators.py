"""Python's operators on any two objects, with a short way for numbers."""

import operator
from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any

import numpy as np

from retrograd.interpreted import kinks, readback
from retrograd.interpreted.adoption import bare, is_subclassed, lift
from retrograd.interpreted.calls import call, callee
from retrograd.interpreted.conversions import (
    asarray,
    holds_active,
    holds_objects,
    is_foreign,
    operand,
)
from retrograd.interpreted.elementwise import NUMBERS, apply, rule_for
from retrograd.interpreted.graph import ACTIVE, Array, Scalar, ZeroSign, plain
from retrograd.interpreted.stores import store, writable

Binary = Callable[[Any, Any], Any]

# By the operator's name, the compiler's op.
OPS = {name: name for name in ("add", "sub", "mul", "mod", "pow", "neg")} | {"truediv": "div"}
UFUNCS: dict[str, Any] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
}
UFUNCS |= {"floordiv": np.floor_divide, "mod": np.mod, "pow": np.power, "matmul": np.matmul}
_FACTORS = np.ndarray, ZeroSign  # which may be signs or masks
_ARRAYS = ACTIVE | NUMBERS | {np.ndarray}


def is_numeric(value: Any) -> bool:
    """Whether a differentiated value should compute with it, and not leave that to it."""
    cls = type(value)
    if cls in _ARRAYS or cls in (list, tuple, range) or isinstance(value, np.generic | int | float):
        return True
    if isinstance(value, np.ndarray):
        return True
    return (
        hasattr(cls, "__array__")
        and getattr(cls, "__array_ufunc__", 0) == 0
        and not _has_operators(cls)
    )


def _has_operators(cls: type) -> bool:
    return type(getattr(cls, "__radd__", None)) is FunctionType


@cache
def arithmetic(name: str) -> Binary:
    """The operator, on numbers and arrays of which one is differentiated."""
    function = getattr(operator, f"__{name}__")
    if name == "matmul":
        return lambda a, b: call(np.matmul, a, b)
    if name not in OPS:
        return lambda a, b: function(plain(operand(a)), plain(operand(b)))
    rule = rule_for(OPS[name])

    def compute(a: Any, b: Any) -> Any:
        if holds_objects(a) or holds_objects(b):
            return np.frompyfunc(operator_named(name), 2, 1)(*(asarray(x, object) for x in (a, b)))
        a, b = a if type(a) is Array else operand(a), b if type(b) is Array else operand(b)
        found = apply(rule, function, a, b)
        if name == "sub":
            kinks.note_difference(found, a, b)
        elif name == "mul" and (type(a) in _FACTORS or type(b) in _FACTORS):
            return kinks.by_sign(found, a, b)
        elif name == "mul":
            kinks.note_multiple(found, *((a, b) if type(a) is Array else (b, a)))
        return found

    return compute


def special_method(owner: Any, name: str) -> Any:
    """The method of this name in the owner's class, if that is written in Python."""
    method = getattr(type(owner), name, None)
    return callee(method) if type(method) is FunctionType and type(owner) not in ACTIVE else None


def negative(value: Any) -> Any:
    if type(value := lift(value)) in ACTIVE:
        kinks.note_multiple(found := apply(rule_for("neg"), operator.neg, value), value, -1)
        return found
    if method := special_method(value, "__neg__"):
        return method(value)
    return call(np.negative, value) if is_subclassed(value) else -value


def by_ufunc(name: str, a: Any, b: Any, **keywords: Any) -> Any:
    """The operator of ndarray itself."""
    return call(UFUNCS[name], a, b, **keywords)


def _on_subclasses(name: str, a: Any, b: Any) -> Any:
    for x, y, own in ((a, b, f"__{name}__"), (b, a, f"__r{name}__")):
        method = special_method(x, own)
        if method and (found := method(x, y)) is not NotImplemented:
            return found
    return by_ufunc(name, a, b)


@cache
def operator_named(name: str, is_in_place: bool = False) -> Callable[..., Any]:
    if name == "neg":
        return negative
    return in_place(name, operator_named(name)) if is_in_place else binary(name)


def _are_of_numbers(a: Any, b: Any) -> bool:
    return not (
        (type(a) is np.ndarray and a.dtype.hasobject)
        or (type(b) is np.ndarray and b.dtype.hasobject)
    )


def binary(name: str) -> Binary:
    function, on_arrays = getattr(operator, f"__{name}__"), arithmetic(name)
    forward, backward = f"__{name}__", f"__r{name}__"

    def general(a: Any, b: Any) -> Any:
        a, b = lift(a), lift(b)
        are_arrays = type(a) in _ARRAYS and type(b) in _ARRAYS
        if not are_arrays and (is_subclassed(a) or is_subclassed(b)) and type(a) is not str:
            return _on_subclasses(name, a, b) if holds_active([a, b]) else function(a, b)
        if type(a) in ACTIVE or type(b) in ACTIVE:
            if are_arrays or (is_numeric(a) and is_numeric(b)):
                return on_arrays(a, b)
        elif are_arrays and _are_of_numbers(a, b):
            return function(a, b)
        elif (
            (type(a) is np.ndarray or type(b) is np.ndarray)
            and is_numeric(a)
            and is_numeric(b)
            and holds_active([a, b])
        ):
            return on_arrays(a, b)
        if name == "mod" and type(a) is str:
            return readback.formatted(a, b)
        own, other = getattr(type(a), forward, None), getattr(type(b), backward, None)
        if FunctionType not in (type(own), type(other)):
            return function(a, b)
        tries = [(own, a, b)] + [(other, b, a)] * (type(a) is not type(b))
        if issubclass(type(b), type(a)) and other is not getattr(type(a), backward, None):
            tries.reverse()
        for method, x, y in tries:
            is_sequence = type(x) in (list, tuple, str) and name != "mod"  # which come last
            if method and not is_sequence and not (type(x) in _ARRAYS and is_foreign(y)):
                run = callee(method) if type(method) is FunctionType else method
                if (found := run(x, y)) is not NotImplemented:
                    return found
        return function(a, b)

    rule = rule_for(OPS[name]) if name in OPS else None

    def hook(a: Any, b: Any) -> Any:
        if type(a) is Scalar:
            if type(b) is Scalar:
                return Scalar(function(a.value_, b.value_), rule, a, b)
            if type(b) in NUMBERS:
                return Scalar(function(a.value_, b), rule, a, b)
        elif type(a) in NUMBERS:
            if type(b) in NUMBERS:
                return function(a, b)
            if type(b) is Scalar:
                return Scalar(function(a, b.value_), rule, a, b)
        return general(a, b)

    def flat(a: Any, b: Any) -> Any:
        return function(a, b) if type(a) in NUMBERS and type(b) in NUMBERS else general(a, b)

    return hook if rule else flat


def in_place(name: str, otherwise: Binary) -> Binary:
    function, own = getattr(operator, f"__i{name}__"), f"__i{name}__"

    def hook(a: Any, b: Any) -> Any:
        if type(a) is Scalar or type(a) in NUMBERS:
            return otherwise(a, b)
        a, b = lift(a), lift(b)
        if type(a) in (Array, np.ndarray) and is_foreign(b):
            b = lift(operand(b))
        if is_subclassed(a) and holds_active([a, b]):
            method = special_method(a, own)
            return method(a, b) if method else by_ufunc(name, a, b, out=a)
        if type(a) in (Array, np.ndarray) and is_subclassed(b):
            b = bare(b)
        if type(a) is Array or (
            isinstance(a, np.ndarray) and a.dtype != object and holds_active(b)
        ):
            overwrite(a, otherwise(a, b))
            return lift(a)
        if (method := getattr(type(a), own, None)) is None:
            return otherwise(a, b)
        if type(method) is not FunctionType:
            return function(a, b)
        return otherwise(a, b) if (found := call(method, a, b)) is NotImplemented else found

    return hook


def overwrite(target: Any, value: Any) -> None:
    """Store a result as a ufunc does, given `out=target`."""
    found, own = np.asarray(plain(value)), plain(target)
    if not np.can_cast(found.dtype, own.dtype, "same_kind"):
        raise TypeError(f"Cannot cast the result from {found.dtype!r} to {own.dtype!r}")
    if found.shape != own.shape and np.broadcast_shapes(found.shape, own.shape) != own.shape:
        raise ValueError(f"an output of shape {own.shape} cannot take a result of {found.shape}")
    if type(target := writable(target, value)) is Array:
        store(target, ..., value)
    else:
        target[...] = value
