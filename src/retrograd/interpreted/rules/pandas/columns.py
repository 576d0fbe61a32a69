"""A column of differentiated numbers, as an extension type of pandas."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray, ExtensionDtype, take
from pandas.api.indexers import check_array_indexer

from retrograd.interpreted.calls import call
from retrograd.interpreted.conversions import asarray, holds_active
from retrograd.interpreted.elementwise import is_complex
from retrograd.interpreted.graph import Array, Scalar, constant, is_active, plain
from retrograd.interpreted.operators import operator_named
from retrograd.interpreted.reach import releases
from retrograd.interpreted.rules.equations import agreeing
from retrograd.interpreted.runs import refusal

TABLES = pd.Series, pd.DataFrame
ARITHMETIC = "add", "sub", "mul", "truediv", "floordiv", "mod", "pow"
_REDUCTIONS = {name: getattr(np, name) for name in ("sum", "prod", "mean", "median", "min", "max")}
_SCANS = {"cumsum": np.add, "cumprod": np.multiply, "cummax": np.maximum, "cummin": np.minimum}


class _Dtype(ExtensionDtype):
    name, kind, type, na_value, _is_numeric = "differentiated", "f", np.float64, np.nan, True
    numpy_dtype, itemsize = np.dtype(float), 8

    @classmethod
    def construct_array_type(cls) -> Any:
        return Column

    def _get_common_dtype(self, dtypes: Any) -> Any:
        return self if all(each.kind in "fiub" for each in dtypes) else None


def numbers_of(value: Any) -> Any:
    """An operand of a column's arithmetic."""
    if type(value) is Column:
        return value.numbers
    return asarray(value) if isinstance(value, list | ExtensionArray | np.ndarray) else value


def no_rule(name: str) -> Exception:
    return refusal(f"pandas' `{name}` has no rule", "compute it with NumPy, from `to_numpy()`")


def reduced(name: str, x: Any, skipna: bool = True, ddof: int = 1, min_count: int = 0) -> Any:
    x = x[~np.isnan(plain(x))] if skipna else x
    if len(x) < max(min_count, name not in ("sum", "prod")):
        return np.nan
    if name in ("var", "std", "sem"):
        variance = np.var(x, ddof=ddof) if len(x) > ddof else np.nan
        return variance if name == "var" else np.sqrt(variance / (len(x) if name == "sem" else 1))
    if name in ("first", "last"):
        return x[-(name == "last")]
    if name in ("skew", "kurt") and (n := len(x)) > 3:
        scores = (x - x.mean()) / x.std(ddof=1)
        if name == "skew":
            return n * (scores**3).sum() / ((n - 1) * (n - 2))
        return (n * (n + 1) * (scores**4).sum() / (n - 1) - 3 * (n - 1) ** 2) / ((n - 2) * (n - 3))
    if name not in _REDUCTIONS:
        raise no_rule(name)
    return call(_REDUCTIONS[name], x)


class Column(ExtensionArray):
    dtype, __array_priority__ = _Dtype(), 1000

    def __init__(self, numbers: Any) -> None:
        if is_complex(numbers):
            raise refusal("a column of pandas cannot hold complex values", "store each part apart")
        numbers = asarray(numbers, float)
        self.numbers: Any = numbers if is_active(numbers) else constant(numbers)

    @property
    def is_varied(self) -> bool:
        buffer = self.numbers.buffer_
        return buffer.node is not None or Scalar in map(type, buffer.dirty.values())

    @classmethod
    def _from_sequence(cls, scalars: Any, *, dtype: Any = None, copy: bool = False) -> Any:
        return cls(asarray(numbers_of(scalars), float).copy())

    @classmethod
    def _concat_same_type(cls, to_concat: Any) -> Any:
        return cls(call(np.concatenate, list(map(numbers_of, to_concat))))

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, key: Any) -> Any:
        key = next(x for x in key if x is not ...) if type(key) is tuple else key
        found = self.numbers[check_array_indexer(self, key)]
        return Column(found) if np.ndim(plain(found)) else found

    def __setitem__(self, key: Any, value: Any) -> None:
        self.numbers[check_array_indexer(self, key)] = numbers_of(value)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        if not self.is_varied:
            return np.array(self.numbers.value_, dtype)
        if dtype not in (None, object):
            raise refusal("this function of pandas has no rule", "use NumPy, on `to_numpy()`")
        return call(np.array, self.numbers, object)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **keywords: Any) -> Any:
        if any(isinstance(each, TABLES) for each in inputs):
            return NotImplemented
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        return _column(call(function, *map(numbers_of, inputs), **keywords))

    @property
    def nbytes(self) -> int:
        return int(self.numbers.nbytes)

    def isna(self) -> Any:
        return np.isnan(self.numbers.value_)

    def copy(self) -> Any:
        return Column(self.numbers.copy())

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        if (dtype := pd.api.types.pandas_dtype(dtype)).kind == "f":
            return self.copy() if copy else self
        return self.numbers.value_.astype(dtype) if dtype.kind in "iub" else super().astype(dtype)

    def take(self, indices: Any, *, allow_fill: bool = False, fill_value: Any = None) -> Any:
        at = take(np.arange(len(self)), indices, allow_fill=allow_fill, fill_value=len(self))
        filled = call(np.append, self.numbers, np.nan if fill_value is None else fill_value)
        return Column(filled[at])

    def round(self, decimals: int = 0) -> Any:
        return Column(self.numbers.value_.round(decimals))

    def interpolate(self, *, method: str, index: Any, axis: int, copy: bool, **options: Any) -> Any:
        if method not in ("linear", "time", "index", "values"):
            raise NotImplementedError
        value = pd.Series(self.numbers.value_, index).interpolate(method, **options).to_numpy()
        known, at = ~self.isna(), np.arange(len(self))
        if method != "linear":
            at = np.asarray(index.asi8 - index.asi8[0] if hasattr(index, "asi8") else index, float)
        order = np.argsort(at[known])
        found = call(np.interp, at, at[known][order], self.numbers[known][order])
        found = agreeing(value, call(np.where, np.isnan(value), np.nan, found), "`interpolate`")
        if not copy:
            self.numbers[...] = found
        return Column(found) if copy else self

    def _values_for_argsort(self) -> Any:
        return self.numbers.value_.copy()

    def _formatter(self, boxed: bool = False) -> Callable[[Any], str]:
        return "{:.6f}".format

    def _reduce(self, name: str, *, keepdims: bool = False, axis: Any = 0, **options: Any) -> Any:
        if name in ("any", "all", "argmin", "argmax"):
            return pd.array(self.numbers.value_, float)._reduce(name, keepdims=keepdims, **options)
        found = reduced(name, self.numbers, **options)
        return Column([found]) if keepdims else found

    def _accumulate(self, name: str, *, skipna: bool = True) -> Any:
        found, known = self.numbers.copy(), ~self.isna() | (not skipna)
        found[known] = call(_SCANS[name].accumulate, found[known])
        return Column(found)

    def _quantile(self, qs: Any, interpolation: str) -> Any:
        return Column(call(np.quantile, self.numbers[~self.isna()], qs, method=interpolation))

    def _groupby_op(
        self, *, how: str, has_dropped_na: bool, ngroups: int, ids: Any, **options: Any
    ) -> Any:
        if how == "rank":
            grouped = pd.Series(self.numbers.value_).groupby(np.where(ids < 0, np.nan, ids))
            settings = (options[name] for name in ("ties_method", "ascending", "na_option", "pct"))
            return grouped.rank(*settings).to_numpy()
        order = np.argsort(ids, kind="stable")
        groups = np.split(order, np.searchsorted(ids[order], np.arange(ngroups)))[1:]
        if how not in _SCANS:
            return Column([reduced(how, self.numbers[at], **options) for at in groups])
        found = Column(np.full(len(self), np.nan))
        for at in groups:
            found[at] = self[at]._accumulate(how, skipna=options.get("skipna", True))
        return found


def _column(found: Any) -> Any:
    return Column(found) if type(found) is Array else found


def _operator(function: Callable[..., Any], is_reflected: bool = False) -> Callable[..., Any]:
    def method(*operands: Any) -> Any:
        if any(isinstance(each, TABLES) for each in operands):
            return NotImplemented
        with np.errstate(all="ignore"):
            return _column(function(*map(numbers_of, operands[:: -1 if is_reflected else 1])))

    return method


for _name in ARITHMETIC:
    setattr(Column, f"__{_name}__", _operator(operator_named(_name)))
    setattr(Column, f"__r{_name}__", _operator(operator_named(_name), True))
for _name in ("neg", "pos", "abs", "lt", "le", "gt", "ge", "eq", "ne"):
    setattr(Column, f"__{_name}__", _operator(getattr(operator, _name)))


def retyped(table: Any, change: Callable[[Any], Any]) -> Any:
    """The table, in place, with each column's array as `change` gives it; or kept, for None."""
    if isinstance(table, pd.Series):
        if (found := change(table._values)) is not None:
            table._mgr = pd.Series(found, table.index, copy=False)._mgr
    else:
        for k, values in enumerate(list(table._iter_column_arrays())):
            if (found := change(values)) is not None:
                table.isetitem(k, found)
    return table


def promoted(values: Any, kinds: str = "fiub") -> Any:
    return Column(values) if type(values) is np.ndarray and values.dtype.kind in kinds else None


def adopted(values: Any) -> Any:
    """A `Column` for an ndarray that holds differentiated numbers; else None."""
    if type(values) is not np.ndarray or not holds_active(values):
        return None
    return settled(values) if values.dtype == object else promoted(values, "f")


def settled(values: Any) -> Any:
    if type(values) is Column:
        return None if values.is_varied else values.numbers.value_.copy()
    is_boxed = type(values) is np.ndarray and values.dtype == object and holds_active(values)
    return Column(values) if is_boxed and are_numbers(values) else None


def are_numbers(values: Any) -> bool:
    return all(isinstance(each, int | float | np.integer | np.floating) for each in values.flat)


def _plain(values: Any) -> Any:
    return np.array(plain(values.numbers)) if type(values) is Column else None


releases.update(dict.fromkeys(TABLES, partial(retyped, change=_plain)))
