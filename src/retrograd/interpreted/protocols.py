"""Gives differentiated values the operators and methods of numbers and ndarrays."""

import dis
import math
import operator
import sys
from collections.abc import Callable
from functools import partial
from types import MethodType
from typing import Any, NoReturn

import numpy as np

from retrograd.interpreted import kinks
from retrograd.interpreted.adoption import is_subclassed, lift
from retrograd.interpreted.calls import call, call_method
from retrograd.interpreted.complex_parts import part_of
from retrograd.interpreted.conversions import operand, values_of
from retrograd.interpreted.elementwise import (
    NUMBERS,
    SAME,
    copy,
    is_complex,
)
from retrograd.interpreted.expressions import OPERATORS
from retrograd.interpreted.graph import Active, Array, Scalar, plain
from retrograd.interpreted.loads import counting, load, moved
from retrograd.interpreted.operators import arithmetic, is_numeric, negative, operator_named
from retrograd.interpreted.readback import noted
from retrograd.interpreted.runs import RULE_HINT, calling_file, is_library, refusal, running
from retrograd.interpreted.stores import assign, store

_FACTS = frozenset({"shape", "ndim", "size", "dtype", "itemsize", "nbytes", "strides", "flags"})
_FACTS |= {"is_integer", "device"}


class Flat:
    """`array.flat`."""

    def __init__(self, array: Any) -> None:
        self.base = array

    def __len__(self) -> int:
        return int(self.base.size)

    def __iter__(self) -> Any:
        return iter(self.copy())

    def copy(self) -> Any:
        return lift(self.base).flatten()

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.asarray(self.copy(), dtype)

    def _key(self, key: Any) -> Any:
        is_one = isinstance(key, int | np.integer)
        at = (range(len(self)) if is_one else counting(len(self)))[key]
        return np.unravel_index(at, self.base.shape)

    def __getitem__(self, key: Any) -> Any:
        return lift(self.base)[self._key(key)] if self.base.ndim else self.copy()[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        at = self._key(key)
        assign(self.base, at, call(np.resize, value, np.shape(at[0])) if np.ndim(value) else value)


def _refusing(message: str, hint: str = RULE_HINT) -> Callable[..., NoReturn]:
    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise refusal(f"a differentiated value {message}", hint)

    return refuse


def _on_values(function: Callable[..., Any]) -> Callable[..., Any]:
    """A method that computes on plain values, for what has no derivative or a zero one."""
    return lambda *operands: function(*map(values_of, operands))


def _operator(name: str, is_reflected: bool) -> Callable[..., Any]:
    on_arrays, on_any = arithmetic(name), operator_named(name)

    def method(self: Any, other: Any) -> Any:
        if not is_numeric(other):
            return NotImplemented
        compute = on_any if is_subclassed(other) else on_arrays
        return compute(other, self) if is_reflected else compute(self, other)

    return method


def _comparison(function: Any) -> Callable[..., Any]:
    side = {operator.lt: 1, operator.ge: 1, operator.gt: -1, operator.le: -1}.get(function)
    is_strict = function in (operator.lt, operator.gt)

    def compare(self: Any, other: Any) -> Any:
        if type(self) is Scalar and (type(other) is Scalar or type(other) in NUMBERS):
            a, b = self.value_, other.value_ if type(other) is Scalar else other
            if a != b:
                return function(a, b)
            if function is operator.eq:
                _require_one_key(self, other, sys._getframe(1))
        elif not is_numeric(other):
            return NotImplemented
        elif is_subclassed(other):
            return function(self.value_, values_of(other))
        else:
            a, b = self.value_, plain(other := operand(other))
        if side and kinks.are_tied(a, b):
            frame = sys._getframe(1)
            written = _is_comparing(frame) and not is_library(frame.f_code.co_filename)
            return kinks.tested(function(a, b), self, other, side, is_strict, written)
        return function(a, b)

    return compare


_KEY_HINT = "key by an index or a name, or cache with functools.lru_cache"


def _hash(self: Any) -> int:
    """The user's own code may key by a number, since its dicts are made plain afterwards."""
    run = running()
    if run and is_library(calling_file()):
        raise refusal("a library uses a differentiated value as a key", _KEY_HINT)
    if run and type(self) is Scalar:
        run.keys[self.number_] = self
    return hash(self.value_)


def _is_comparing(frame: Any) -> bool:
    """Whether the frame itself compares, and not native code that it has called."""
    return bool(dis.opname[frame.f_code.co_code[frame.f_lasti]] == "COMPARE_OP")


def _require_one_key(a: Any, b: Any, frame: Any) -> None:
    """A look-up must not take a number for an equal one, whose derivative may be another."""
    run = running()
    is_key = run and any(type(x) is Scalar and x.number_ in run.keys for x in (a, b))
    if is_key and not _is_comparing(frame) and _origin(a) is not _origin(b):
        raise refusal("a differentiated key is mistaken for an equal one", _KEY_HINT)


def _origin(value: Any) -> Any:
    return _origin(value.x_) if type(value) is Scalar and value.rule_ is SAME else value


def _float(self: Any) -> float:
    """CPython calls `__repr__` and its like unseen, and they give nothing but text."""
    if sys._getframe(1).f_code.co_name not in ("__repr__", "__str__", "__format__"):
        _refusing(_TO_NATIVE)()
    noted(str(self.value_))
    return float(self.value_)


def _attribute(name: str, self: Any) -> Any:
    if not hasattr(type(self.value_), name):
        raise AttributeError(f"{type(self.value_).__name__!r} object has no attribute {name!r}")
    if name in _FACTS:
        return getattr(self.value_, name)
    if name in ("T", "mT"):
        return moved(self, operator.attrgetter(name)) if type(self) is Array else self
    if name == "base":
        return Array(self.buffer_) if type(self) is Array and self.window_ else None
    if name in ("data", "ctypes"):
        _refusing("gives its memory to native code")()
    return MethodType(partial(call_method, name), self)


def _part(name: str) -> property:
    """The attribute `real` or `imag`."""

    def read(self: Any) -> Any:
        if not is_complex(self):
            return self if name == "real" else self.value_.imag
        return part_of(self, name)

    def write(self: Any, value: Any) -> None:
        real, imaginary = (value, self.imag) if name == "real" else (self.real, value)
        store(self, ..., real + 1j * imaginary if is_complex(self) else real)

    return property(read, write)


def _reshape_in_place(self: Array, shape: Any) -> None:
    found = moved(self, lambda view: view.reshape(shape, copy=False))
    self.buffer_ = found.buffer_  # another only if it is empty
    self.window_, self.frame_ = found.window_, found.frame_
    self.whole_, self.view_ = found.whole_, found.view_
    if self.handle_ is not None:
        self.handle_.shape = shape


def _absolute(self: Any) -> Any:
    return kinks.modulus(abs, self) if is_complex(self) else kinks.absolute(abs, self)


def _ufunc(self: Any, ufunc: Any, name: str, *args: Any, **keywords: Any) -> Any:
    found = call(ufunc if name == "__call__" else getattr(ufunc, name), *args, **keywords)
    if ufunc is np.equal and found is np.True_:  # one of NumPy's numbers, compared with this
        _require_one_key(args[0], args[1], sys._getframe(1))
    return found


def _function(self: Any, function: Any, types: Any, args: Any, keywords: Any) -> Any:
    return call(function, *args, **keywords)


def _as_objects(self: Any, dtype: Any = None, **_: Any) -> Any:
    """Only an array of objects can hold differentiated numbers, where no hook sees it made."""
    if dtype != np.dtype(object):
        _refusing("reaches code that takes a plain array, and has no rule")(self)
    return call(np.array, self, object)


def _deep_copy(self: Any, memo: Any = None) -> Any:
    return copy(self, "K")


def _install(cls: type, **members: Any) -> None:
    for name, member in members.items():
        setattr(cls, name, member)


# Not by `__getattr__`, under which CPython reads every slot the slow way.
for _name in {*dir(np.ndarray), *dir(np.float64)}:
    if not _name.startswith("_"):
        setattr(Active, _name, property(partial(_attribute, _name)))

_TO_NATIVE = "reaches code that takes a plain number, and has no rule"
_install(
    Active,
    **{f"__{name}__": _operator(name, False) for name in OPERATORS.values()},
    **{f"__r{name}__": _operator(name, True) for name in OPERATORS.values()},
    **{f"__{n}__": _comparison(getattr(operator, n)) for n in ("lt", "le", "gt", "ge", "eq", "ne")},
    __divmod__=lambda self, other: (self // other, self % other),
    __rdivmod__=lambda self, other: (other // self, other % self),
    __neg__=negative,
    __pos__=_deep_copy,
    __abs__=_absolute,
    __bool__=_on_values(bool),
    __int__=_on_values(int),
    __round__=_on_values(round),
    __trunc__=_on_values(math.trunc),
    __floor__=_on_values(math.floor),
    __ceil__=_on_values(math.ceil),
    __str__=lambda self: noted(str(self.value_)),
    __repr__=lambda self: noted(repr(self.value_)),
    __format__=lambda self, spec: noted(format(self.value_, spec), spec),
    __float__=_float,
    __complex__=_refusing(_TO_NATIVE),
    __array__=_as_objects,
    __reduce_ex__=_refusing("is pickled", "use stop_gradient(...), or keep it in this process"),
    __hash__=_hash,
    __copy__=_deep_copy,
    __deepcopy__=_deep_copy,
    __array_wrap__=lambda self, array, *_: array,
    __array_ufunc__=_ufunc,
    __array_function__=_function,
    __array_namespace__=lambda self, **_: np,
    real=_part("real"),
    imag=_part("imag"),
)
_install(
    Array,
    **{f"__i{name}__": operator_named(name, True) for name in OPERATORS.values()},
    __getitem__=load,
    __setitem__=store,
    __len__=lambda self: len(self.value_),
    __iter__=lambda self: map(partial(load, self), range(len(self.value_))),
    __contains__=lambda self, item: plain(item) in self.value_,
    shape=property(lambda self: self.value_.shape, _reshape_in_place),
    size=property(lambda self: self.value_.size),
    ndim=property(lambda self: self.value_.ndim),
    dtype=property(lambda self: self.value_.dtype),
    flat=property(Flat, lambda self, value: Flat(self).__setitem__(slice(None), value)),
)
