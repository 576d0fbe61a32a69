"""A differentiated `np.matrix`, as SciPy's older sparse classes give for a dense result."""

import operator
from functools import partial
from typing import Any

import numpy as np

from retrograd.interpreted.calls import call
from retrograd.interpreted.memory import asarray, assign, is_foreign, values_of
from retrograd.interpreted.runs import refusal

_REDUCTIONS = "sum", "prod", "mean", "max", "min", "std", "var"


class Matrix:
    """It always has two axes, and `*` is its product."""

    __array_priority__ = 10.0

    def __init__(self, array: Any) -> None:
        self.A = array

    A1 = property(lambda self: self.A.ravel())
    T = property(lambda self: Matrix(self.A.T))
    H = property(lambda self: Matrix(self.A.conj().T))
    I = property(lambda self: Matrix(call(np.linalg.inv, self.A)))  # noqa: E741
    real = property(lambda self: Matrix(self.A.real))
    imag = property(lambda self: Matrix(self.A.imag))

    def __getattr__(self, name: str) -> Any:
        if name in ("shape", "ndim", "size", "dtype", "flat", "item", "tolist"):
            return getattr(self.A, name)
        if name in _REDUCTIONS:
            return partial(self._reduced, name)
        if name in ("flatten", "ravel", "reshape", "transpose", "copy", "astype", "conj", "dot"):
            return lambda *args: _wrapped(getattr(self.A, name)(*map(_unwrapped, args)))
        if hasattr(np.matrix, name) and not name.startswith("_"):
            raise refusal(f"a differentiated np.matrix has no `{name}`", "use np.asarray first")
        raise AttributeError(name)

    def _reduced(self, name: str, axis: Any = None, **options: Any) -> Any:
        options = {key: value for key, value in options.items() if value is not None}
        return _wrapped(getattr(self.A, name)(axis, keepdims=axis is not None, **options))

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return asarray(self.A, dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **keywords: Any) -> Any:
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        return _wrapped(call(function, *map(_unwrapped, args), **keywords))

    def __len__(self) -> int:
        return len(self.A)

    def __getitem__(self, key: Any) -> Any:
        found = self.A[_unwrapped(key)]
        is_column = type(key) is tuple and len(key) == 2 and np.isscalar(key[1])
        return _wrapped(found[:, None] if found.ndim == 1 and is_column else found)

    def __setitem__(self, key: Any, value: Any) -> None:
        assign(self.A, _unwrapped(key), _unwrapped(value))

    def __neg__(self) -> Any:
        return Matrix(-self.A)

    def __abs__(self) -> Any:
        return Matrix(abs(self.A))

    def __pow__(self, exponent: int) -> Any:
        return Matrix(call(np.linalg.matrix_power, self.A, exponent))


def _unwrapped(value: Any) -> Any:
    return asarray(value) if isinstance(value, Matrix | np.matrix) else value


def _wrapped(value: Any) -> Any:
    return Matrix(call(np.atleast_2d, value)) if np.ndim(values_of(value)) else value


def _product(a: Any, b: Any) -> Any:
    if np.ndim(values_of(a)) and np.ndim(values_of(b)):
        return asarray(a) @ call(np.atleast_2d, b)
    return a * b


def _apply(function: Any, is_reflected: bool, own: Matrix, other: Any) -> Any:
    if hasattr(other, "tocsr") or is_foreign(other := _unwrapped(other)):
        return NotImplemented
    return _wrapped(function(other, own.A) if is_reflected else function(own.A, other))


for _name in "add", "sub", "mul", "truediv", "matmul", "lt", "le", "gt", "ge", "eq", "ne":
    _function = _product if _name == "mul" else getattr(operator, _name)
    for _prefix in "", "r":
        _method = lambda x, y, f=_function, r=bool(_prefix): _apply(f, r, x, y)  # noqa: E731
        setattr(Matrix, f"__{_prefix}{_name}__", _method)
