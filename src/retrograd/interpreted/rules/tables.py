"""pandas. It aligns, selects and groups by itself, on columns of an extension type.

A call that a differentiated value reaches has its arrays made into such columns. Whatever comes
back holding differentiated numbers, or no longer holding any, is given the right type again.
"""

import operator
from collections.abc import Callable
from functools import partial
from types import FunctionType, MethodType
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray, ExtensionDtype, take
from pandas.api.indexers import check_array_indexer

from retrograd.interpreted.calls import call
from retrograd.interpreted.graph import Array, Scalar, constant, is_active, plain
from retrograd.interpreted.memory import asarray, holds_active, lift, values_of
from retrograd.interpreted.operators import operator_named
from retrograd.interpreted.reach import reaches, releases
from retrograd.interpreted.registry import packages, rule
from retrograd.interpreted.rules.equations import agreeing
from retrograd.interpreted.runs import is_library, refusal

_TABLES = pd.Series, pd.DataFrame
_ARITHMETIC = "add", "sub", "mul", "truediv", "floordiv", "mod", "pow"
_COMBINING = {
    *_ARITHMETIC,
    "div",
    "divide",
    "multiply",
    "subtract",
    "where",
    "mask",
    "fillna",
    "clip",
}
_REDUCTIONS = {name: getattr(np, name) for name in ("sum", "prod", "mean", "median", "min", "max")}
_SCANS = {"cumsum": np.add, "cumprod": np.multiply, "cummax": np.maximum, "cummin": np.minimum}


class _Dtype(ExtensionDtype):
    name, kind, type, na_value, _is_numeric = "differentiated", "f", np.float64, np.nan, True
    numpy_dtype, itemsize = np.dtype(float), 8

    @classmethod
    def construct_array_type(cls) -> Any:
        return _Column

    def _get_common_dtype(self, dtypes: Any) -> Any:
        return self if all(each.kind in "fiub" for each in dtypes) else None


def _numbers(value: Any) -> Any:
    """An operand of a column's arithmetic."""
    if type(value) is _Column:
        return value.numbers
    return asarray(value) if isinstance(value, list | ExtensionArray | np.ndarray) else value


def _reduced(name: str, x: Any, skipna: bool = True, ddof: int = 1, min_count: int = 0) -> Any:
    x = x[~np.isnan(plain(x))] if skipna else x
    if len(x) < max(min_count, name not in ("sum", "prod")):
        return np.nan
    if name in ("var", "std", "sem"):
        variance = np.var(x, ddof=ddof) if len(x) > ddof else np.nan
        return variance if name == "var" else np.sqrt(variance / (len(x) if name == "sem" else 1))
    if name in ("first", "last"):
        return x[-(name == "last")]
    if name not in _REDUCTIONS:
        raise refusal(f"pandas' `{name}` has no rule", "compute it with NumPy, from `to_numpy()`")
    return call(_REDUCTIONS[name], x)


class _Column(ExtensionArray):
    dtype, __array_priority__ = _Dtype(), 1000

    def __init__(self, numbers: Any) -> None:
        numbers = asarray(numbers, float)
        self.numbers: Any = numbers if is_active(numbers) else constant(numbers)

    @property
    def is_varied(self) -> bool:
        buffer = self.numbers.buffer
        return buffer.node is not None or Scalar in map(type, buffer.dirty.values())

    @classmethod
    def _from_sequence(cls, scalars: Any, *, dtype: Any = None, copy: bool = False) -> Any:
        return cls(asarray(_numbers(scalars), float).copy())

    @classmethod
    def _concat_same_type(cls, to_concat: Any) -> Any:
        return cls(call(np.concatenate, list(map(_numbers, to_concat))))

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, key: Any) -> Any:
        key = next(x for x in key if x is not ...) if type(key) is tuple else key
        found = self.numbers[check_array_indexer(self, key)]
        return _Column(found) if np.ndim(plain(found)) else found

    def __setitem__(self, key: Any, value: Any) -> None:
        self.numbers[check_array_indexer(self, key)] = _numbers(value)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        if not self.is_varied:
            return np.array(self.numbers.value, dtype)
        if dtype not in (None, object):
            raise refusal("this function of pandas has no rule", "use NumPy, on `to_numpy()`")
        return call(np.array, self.numbers, object)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **keywords: Any) -> Any:
        if any(isinstance(each, _TABLES) for each in inputs):
            return NotImplemented
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        return _column(call(function, *map(_numbers, inputs), **keywords))

    @property
    def nbytes(self) -> int:
        return int(self.numbers.nbytes)

    def isna(self) -> Any:
        return np.isnan(self.numbers.value)

    def copy(self) -> Any:
        return _Column(self.numbers.copy())

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        if (dtype := pd.api.types.pandas_dtype(dtype)).kind == "f":
            return self.copy() if copy else self
        return self.numbers.value.astype(dtype) if dtype.kind in "iub" else super().astype(dtype)

    def take(self, indices: Any, *, allow_fill: bool = False, fill_value: Any = None) -> Any:
        at = take(np.arange(len(self)), indices, allow_fill=allow_fill, fill_value=len(self))
        filled = call(np.append, self.numbers, np.nan if fill_value is None else fill_value)
        return _Column(filled[at])

    def round(self, decimals: int = 0) -> Any:
        return _Column(self.numbers.value.round(decimals))

    def _values_for_argsort(self) -> Any:
        return self.numbers.value.copy()

    def _formatter(self, boxed: bool = False) -> Callable[[Any], str]:
        return "{:.6f}".format

    def _reduce(self, name: str, *, keepdims: bool = False, axis: Any = 0, **options: Any) -> Any:
        if name in ("any", "all", "argmin", "argmax"):
            return pd.array(self.numbers.value, float)._reduce(name, keepdims=keepdims, **options)
        found = _reduced(name, self.numbers, **options)
        return _Column([found]) if keepdims else found

    def _accumulate(self, name: str, *, skipna: bool = True) -> Any:
        found, known = self.numbers.copy(), ~self.isna() | (not skipna)
        found[known] = call(_SCANS[name].accumulate, found[known])
        return _Column(found)

    def _quantile(self, qs: Any, interpolation: str) -> Any:
        return _Column(call(np.quantile, self.numbers[~self.isna()], qs, method=interpolation))

    def _groupby_op(
        self, *, how: str, has_dropped_na: bool, ngroups: int, ids: Any, **options: Any
    ) -> Any:
        order = np.argsort(ids, kind="stable")
        groups = np.split(order, np.searchsorted(ids[order], np.arange(ngroups)))[1:]
        if how not in _SCANS:
            return _Column([_reduced(how, self.numbers[at], **options) for at in groups])
        found = _Column(np.full(len(self), np.nan))
        for at in groups:
            found[at] = self[at]._accumulate(how, skipna=options.get("skipna", True))
        return found


def _column(found: Any) -> Any:
    return _Column(found) if type(found) is Array else found


def _operator(function: Callable[..., Any], is_reflected: bool = False) -> Callable[..., Any]:
    def method(*operands: Any) -> Any:
        if any(isinstance(each, _TABLES) for each in operands):
            return NotImplemented
        with np.errstate(all="ignore"):
            return _column(function(*map(_numbers, operands[:: -1 if is_reflected else 1])))

    return method


for _name in _ARITHMETIC:
    setattr(_Column, f"__{_name}__", _operator(operator_named(_name)))
    setattr(_Column, f"__r{_name}__", _operator(operator_named(_name), True))
for _name in ("neg", "pos", "abs", "lt", "le", "gt", "ge", "eq", "ne"):
    setattr(_Column, f"__{_name}__", _operator(getattr(operator, _name)))


def _retyped(table: Any, change: Callable[[Any], Any]) -> Any:
    """The table, in place, with each column's array as `change` gives it; or kept, for None."""
    if isinstance(table, pd.Series):
        if (found := change(table._values)) is not None:
            table._mgr = pd.Series(found, table.index, copy=False)._mgr
    else:
        for k, values in enumerate(list(table._iter_column_arrays())):
            if (found := change(values)) is not None:
                table.isetitem(k, found)
    return table


def _promoted(values: Any, kinds: str = "fiub") -> Any:
    return _Column(values) if type(values) is np.ndarray and values.dtype.kind in kinds else None


def _settled(values: Any) -> Any:
    if type(values) is _Column:
        return None if values.is_varied else values.numbers.value.copy()
    is_boxed = type(values) is np.ndarray and values.dtype == object and holds_active(values)
    return _Column(values) if is_boxed and _are_numbers(values) else None


def _are_numbers(values: Any) -> bool:
    return all(isinstance(each, int | float | np.integer | np.floating) for each in values.flat)


def _plain(values: Any) -> Any:
    return np.array(plain(values.numbers)) if type(values) is _Column else None


releases.update(dict.fromkeys(_TABLES, partial(_retyped, change=_plain)))


def _given(value: Any, like: Any) -> Any:
    """An argument, as pandas can take it."""
    cls = type(value := lift(value))
    if cls is Array and value.ndim == 2:
        found = pd.DataFrame(dict(enumerate(map(_Column, value.T.copy()))))
        if isinstance(like, pd.DataFrame) and like.shape == found.shape:
            found.index, found.columns = like.index, like.columns
        return found
    if cls is Array:
        return _Column(value.copy()) if value.ndim else value[()]
    if cls is dict:
        return {key: _given(item, None) for key, item in value.items()}
    if cls in (FunctionType, MethodType) and not is_library(value.__code__.co_filename):
        return _callback(value)
    return value


def _callback(function: Any) -> Any:
    def hooked(*args: Any, **keywords: Any) -> Any:
        return _given(call(function, *map(_taken, args), **keywords), None)

    hooked.__name__ = function.__name__
    return hooked


def _taken(found: Any) -> Any:
    """A result, as the program expects it."""
    if isinstance(found, _TABLES):
        return _retyped(found, _settled)
    if type(found) is _Column:
        return found.numbers
    is_boxed = type(found) is np.ndarray and found.dtype == object and holds_active(found)
    return asarray(found) if is_boxed and _are_numbers(found) else found


def _call(function: Any, /, *args: Any, **keywords: Any) -> Any:
    owner, name = args[0] if args else None, function.__name__.strip("_")
    table: Any = getattr(owner, "obj", owner) if name == "setitem" else owner
    is_table = isinstance(table, _TABLES) and name != "init"
    is_given = any(map(holds_active, (*args[1:], *keywords.values())))
    if is_table and name == "setitem" and reaches(args[-1]):
        _retyped(table, partial(_promoted, kinds="f"))
    elif is_table and name[:1] == "i" and name[1:] in _ARITHMETIC:
        table._update_inplace(_call(getattr(type(table), f"__{name[1:]}__"), *args))
        return table
    elif is_table and (name in _COMBINING or name[1:] in _ARITHMETIC) and is_given:
        owner = _retyped(table if keywords.get("inplace") else table.copy(), _promoted)
    if name == "array_ufunc":
        args = tuple(_retyped(x.copy(), _promoted) if isinstance(x, _TABLES) else x for x in args)
        owner = next(each for each in args[1:] if isinstance(each, _TABLES))
    like = table if is_table and name != "setitem" else None
    given = [_given(each, like) for each in (owner, *args[1:])[: len(args)]]
    found = function(*given, **{key: _given(each, like) for key, each in keywords.items()})
    if isinstance(table, _TABLES):
        _retyped(table, _settled)
    return _taken(found)


packages["pandas"] = _call


@rule(pd.DataFrame.__init__)
def _frame(
    self: Any, data: Any = None, index: Any = None, columns: Any = None, **options: Any
) -> Any:
    if type(data) is Array:
        data = call(np.array, data, object)
    return _call(pd.DataFrame.__init__, self, data, index, columns, **options)


@rule(pd.Series.__array__, pd.Series.to_numpy, pd.DataFrame.__array__, pd.DataFrame.to_numpy)
def _to_numpy(self: Any, dtype: Any = None, copy: Any = None) -> Any:
    if isinstance(self, pd.Series):
        return call(np.array, _numbers(self._values), dtype, copy=copy or None)
    if any(each.kind not in "fiu" for each in self.dtypes):
        return NotImplemented
    return asarray(list(map(_numbers, self._iter_column_arrays())), dtype).T


def _plainly(value: Any) -> Any:
    return _retyped(value.copy(), _plain) if isinstance(value, _TABLES) else values_of(value)


def _as_computed(function: Any, formula: Callable[..., Any], /, *args: Any) -> Any:
    """What pandas gives for plain values, with the derivatives of a formula that must agree."""
    real = function(*map(_plainly, args))
    found = agreeing(np.asarray(real, float), formula(*args), f"`{function.__name__}`")
    if isinstance(real, pd.Series):
        return call(pd.Series, found, real.index, name=real.name)
    return (
        call(pd.DataFrame, found, real.index, real.columns) if isinstance(real, _TABLES) else found
    )


def _dot(a: Any, b: Any) -> Any:
    if isinstance(a, _TABLES) and isinstance(b, _TABLES):
        b = call(b.reindex, a.axes[-1])
    return asarray(a) @ asarray(b)


def _paired(statistic: Any, a: Any, b: Any = None) -> Any:
    if b is None:
        return call(statistic, asarray(call(a.dropna)).T)
    both = call(pd.concat, [a, b], axis=1)
    return _paired(statistic, both)[0, 1]


for _class in _TABLES:
    for _method, _formula in (
        (_class.dot, _dot),
        (_class.__matmul__, _dot),
        (_class.__rmatmul__, lambda a, b: _dot(b, a)),
    ):
        rule(_method)(partial(_as_computed, _method, _formula))
for _name, _statistic in (("cov", np.cov), ("corr", np.corrcoef)):
    _of_two, _of_all = (
        partial(_as_computed, getattr(each, _name), partial(_paired, _statistic))
        for each in _TABLES
    )
    rule(getattr(pd.Series, _name))(lambda self, other, *, of=_of_two: of(self, other))
    rule(getattr(pd.DataFrame, _name))(lambda self, *, of=_of_all: of(self))


def _by_column(window: Any, function: Callable[[Any], Any]) -> Any:
    if hasattr(window, "_grouper") or window.on is not None or window.step is not None:
        return NotImplemented
    table = _retyped(window._selected_obj.copy(), _promoted)
    return _retyped(_retyped(table, lambda x: _Column(function(x.numbers))), _settled)


def _windowed(name: str, window: Any, **options: Any) -> Any:
    least, indexer = window.min_periods, window._get_window_indexer()
    least = indexer.window_size if least is None else least

    def reduce(x: Any) -> Any:
        bounds = zip(
            *indexer.get_window_bounds(len(x), least, window.center, window.closed), strict=True
        )
        return [_reduced(name, x[start:end], min_count=least, **options) for start, end in bounds]

    return _by_column(window, reduce)


for _class in (pd.api.typing.Rolling, pd.api.typing.Expanding):
    for _name in ("sum", "mean", "median", "min", "max", "var", "std"):
        rule(getattr(_class, _name))(partial(_windowed, _name))


@rule(pd.api.typing.ExponentialMovingWindow.mean)
def _decaying_mean(window: Any) -> Any:
    def smooth(x: Any) -> Any:
        rate, mean, weight, found = 1 / (1 + window._com), np.nan, 0.0, []
        for each in x:
            weight = weight * (1 - rate)
            if not np.isnan(each):
                own = 1.0 if window.adjust or not weight else rate
                mean = (weight * mean + own * each) / (weight + own) if weight else each
                weight = weight + own if window.adjust else 1.0
            found.append(mean)
        return call(np.where, np.cumsum(~np.isnan(x)) < window.min_periods, np.nan, found)

    has_gaps = window.times is not None or window.ignore_na
    return NotImplemented if has_gaps else _by_column(window, smooth)
