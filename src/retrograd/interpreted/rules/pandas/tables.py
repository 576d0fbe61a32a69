"""pandas. It aligns, selects and groups by itself, on the `columns` of an extension type.

A call that a differentiated value reaches has its arrays made into such columns. Whatever comes
back holding differentiated numbers, or no longer holding any, is given the right type again.
"""

import math
from collections.abc import Callable
from functools import partial
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

import numpy as np
import pandas as pd

from retrograd.interpreted import readback
from retrograd.interpreted.adoption import lift
from retrograd.interpreted.calls import call
from retrograd.interpreted.conversions import asarray, holds_active
from retrograd.interpreted.elementwise import is_complex
from retrograd.interpreted.graph import Array, Scalar
from retrograd.interpreted.reach import reaches, stripped
from retrograd.interpreted.registry import packages, rule
from retrograd.interpreted.rules.equations import agreeing
from retrograd.interpreted.rules.pandas.columns import (
    ARITHMETIC,
    TABLES,
    Column,
    adopted,
    are_numbers,
    no_rule,
    numbers_of,
    promoted,
    retyped,
    settled,
)
from retrograd.interpreted.runs import is_library, running

_COMBINING = {*ARITHMETIC, "div", "divide", "multiply", "subtract", "where", "mask", "fillna"}
_COMBINING |= {"clip"}
_PLOTS = frozenset({"hist_series", "hist_frame", "boxplot_frame", "scatter_matrix"})
_FORMATS = frozenset({"csv", "json", "string", "html", "latex", "markdown", "excel", "parquet"})


def _given(value: Any, like: Any) -> Any:
    """An argument, as pandas can take it."""
    cls = type(value := lift(value))
    if cls is Array and value.ndim == 2:
        found = pd.DataFrame(dict(enumerate(map(Column, value.T.copy()))))
        if isinstance(like, pd.DataFrame) and like.shape == found.shape:
            found.index, found.columns = like.index, like.columns
        return found
    if cls is Array:
        return Column(value.copy()) if value.ndim else value[()]
    if cls is Scalar and not is_complex(value):  # pandas would convert one of NumPy's itself
        return call(float, value)
    if isinstance(value, TABLES) and "_mgr" in vars(value):  # or else it is being made
        return retyped(value, adopted)
    if cls is BuiltinFunctionType and value.__self__ is math:
        return _callback(value)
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
    if isinstance(found, TABLES):
        return retyped(found, settled)
    if type(found) is Column:
        return found.numbers
    is_boxed = type(found) is np.ndarray and found.dtype == object and holds_active(found)
    return asarray(found) if is_boxed and are_numbers(found) else found


def _drawn(function: Any, /, *args: Any, **keywords: Any) -> Any:
    if run := running():
        run.has_drawn = True
    return function(*stripped(args), **stripped(keywords))


def _call(function: Any, /, *args: Any, **keywords: Any) -> Any:
    owner, name = args[0] if args else None, function.__name__.strip("_")
    if isinstance(owner, pd.plotting.PlotAccessor):
        return _drawn(function, type(owner)(stripped(owner._parent)), *args[1:], **keywords)
    if name in _PLOTS:
        return _drawn(function, *args, **keywords)
    if name.startswith("to_") and name[3:] in _FORMATS:
        return readback.saving(partial(function, stripped(owner)), owner, *args[1:], **keywords)
    is_flat = name in ("cut", "qcut") or (name == "rank" and isinstance(owner, TABLES))
    if is_flat and not keywords.get("retbins"):
        return function(*stripped(args), **stripped(keywords))
    table: Any = getattr(owner, "obj", owner) if name == "setitem" else owner
    is_table = isinstance(table, TABLES) and name != "init"
    is_given = any(map(holds_active, (*args[1:], *keywords.values())))
    if is_table and name == "setitem" and reaches(args[-1]):
        retyped(table, partial(promoted, kinds="f"))
    elif is_table and name[:1] == "i" and name[1:] in ARITHMETIC:
        table._update_inplace(_call(getattr(type(table), f"__{name[1:]}__"), *args))
        return table
    elif is_table and (name in _COMBINING or name[1:] in ARITHMETIC) and is_given:
        owner = retyped(table if keywords.get("inplace") else table.copy(), promoted)
    if name == "array_ufunc":
        args = tuple(retyped(x.copy(), promoted) if isinstance(x, TABLES) else x for x in args)
        owner = next(each for each in args[1:] if isinstance(each, TABLES))
    like = table if is_table and name != "setitem" else None
    given = [_given(each, like) for each in (owner, *args[1:])[: len(args)]]
    try:
        found = function(*given, **{key: _given(each, like) for key, each in keywords.items()})
    except (pd.errors.DataError, NotImplementedError, TypeError) as error:
        if isinstance(error, TypeError) and Column.dtype.name not in str(error):
            raise
        raise no_rule(name) from error
    if isinstance(table, TABLES):
        retyped(table, settled)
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
def _to_numpy(self: Any, dtype: Any = None, copy: Any = False) -> Any:
    if isinstance(self, pd.Series):
        return call(np.array, numbers_of(self._values), dtype, copy=copy or None)
    if any(each.kind not in "fiu" for each in self.dtypes):
        return NotImplemented
    return asarray(list(map(numbers_of, self._iter_column_arrays())), dtype).T


@rule(pd.Series.__array_ufunc__, pd.DataFrame.__array_ufunc__)
def _ufunc(self: Any, ufunc: Any, method: str, *inputs: Any, **keywords: Any) -> Any:
    """pandas would leave this to a differentiated operand, or compare objects and lose NaNs."""
    tables = [each for each in inputs if isinstance(each, TABLES)]
    is_pair = method == "__call__" and (ufunc.nin, ufunc.nout) == (2, 1) and not ufunc.signature
    is_alone = len(tables) == 1 and any(type(each) in (Scalar, Array) for each in inputs)
    are_frames = all(isinstance(each, pd.DataFrame) for each in tables)
    if keywords or not (is_pair and (is_alone or are_frames)):
        return _call(type(self).__array_ufunc__, self, ufunc, method, *inputs, **keywords)
    if len(tables) == 2:
        self, _ = inputs = call(tables[0].align, tables[1])
    return _labelled(
        call(ufunc, *(asarray(x) if isinstance(x, TABLES) else x for x in inputs)), self
    )


def _labelled(numbers: Any, like: Any) -> Any:
    if isinstance(like, pd.Series):
        return call(pd.Series, numbers, like.index, name=like.name)
    if isinstance(like, pd.DataFrame):
        return call(pd.DataFrame, numbers, like.index, like.columns)
    return numbers


def _as_computed(function: Any, formula: Callable[..., Any], /, *args: Any) -> Any:
    """The result of pandas on plain values, with the derivatives of a formula that must agree."""
    real = function(*stripped(args))
    found = agreeing(np.asarray(real, float), formula(*args), f"`{function.__name__}`")
    return _labelled(found, real)


def _dot(a: Any, b: Any) -> Any:
    if isinstance(a, TABLES) and isinstance(b, TABLES):
        b = call(b.reindex, a.axes[-1])
    return asarray(a) @ asarray(b)


def _paired(statistic: Any, a: Any, b: Any = None) -> Any:
    if b is None:
        return call(statistic, asarray(call(a.dropna)).T)
    both = call(pd.concat, [a, b], axis=1)
    return _paired(statistic, both)[0, 1]


for _class in TABLES:
    for _method, _formula in (
        (_class.dot, _dot),
        (_class.__matmul__, _dot),
        (_class.__rmatmul__, lambda a, b: _dot(b, a)),
    ):
        rule(_method)(partial(_as_computed, _method, _formula))
for _name, _statistic in (("cov", np.cov), ("corr", np.corrcoef)):
    _of_two, _of_all = (
        partial(_as_computed, getattr(each, _name), partial(_paired, _statistic)) for each in TABLES
    )
    rule(getattr(pd.Series, _name))(lambda self, other, *, of=_of_two: of(self, other))
    rule(getattr(pd.DataFrame, _name))(lambda self, *, of=_of_all: of(self))


@rule(pd.Series.describe, pd.DataFrame.describe)
def _describe(self: Any) -> Any:
    def summary(column: Any) -> Any:
        x = asarray(column)
        x = x[~np.isnan(x)]
        return [len(x), x.mean(), x.std(ddof=1), *call(np.percentile, x, range(0, 101, 25))]

    def formula(table: Any) -> Any:
        if isinstance(table, pd.Series):
            return asarray(summary(table))
        return asarray([summary(table[name]) for name in stripped(table).describe()]).T

    return _as_computed(type(self).describe, formula, self)


def _best(function: Any, self: Any, *args: Any, **keywords: Any) -> Any:
    return self.iloc[function(stripped(self).reset_index(drop=True), *args, **keywords).index]


for _class in TABLES:
    for _method in (_class.nlargest, _class.nsmallest):
        rule(_method)(partial(_best, _method))


@rule(pd.api.typing.SeriesGroupBy.quantile, pd.api.typing.DataFrameGroupBy.quantile)
def _quantile_by_group(self: Any, q: Any = 0.5) -> Any:
    return NotImplemented if np.ndim(q) else _taken(self.agg(lambda each: each.quantile(q)))
