"""pandas' moving windows."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import typing as classes
from pandas.core.window.ewm import get_center_of_mass

from retrograd.interpreted.calls import call, through_source
from retrograd.interpreted.conversions import asarray
from retrograd.interpreted.reach import stripped
from retrograd.interpreted.registry import rule
from retrograd.interpreted.rules.pandas.columns import Column, promoted, reduced, retyped, settled


def _windowed(window: Any, function: Callable[[Any], Any]) -> Any:
    """pandas lays its windows over the positions of the numbers, and `function` gets those."""
    if window.on is not None:
        return NotImplemented
    known, results = [asarray([np.nan])], [np.nan]

    def positions(values: Any) -> Any:
        if type(values) is not Column:
            return None
        known.append(values.numbers)
        return np.where(values.isna(), np.nan, sum(map(len, known[:-1])) + np.arange(len(values)))

    def reduce(at: Any) -> int:
        results.append(function(_at(numbers, at)))
        return len(results) - 1

    own = copy.copy(window)
    own.obj, own._cache = retyped(retyped(window.obj.copy(), promoted), positions), {}
    numbers = call(np.concatenate, known)
    found, made = own.apply(reduce, raw=True), asarray(results)
    return retyped(retyped(found, lambda at: Column(_at(made, at))), settled)


def _at(numbers: Any, positions: Any) -> Any:
    return numbers[np.nan_to_num(positions).astype(int)]


def _statistic(name: str, window: Any, *, ddof: int = 1) -> Any:
    return _windowed(window, partial(reduced, name, ddof=int(ddof)))


def _quantile(window: Any, q: float, interpolation: str = "linear") -> Any:
    return _windowed(window, partial(call, np.nanquantile, q=q, method=interpolation))


def _applied(window: Any, func: Any, raw: bool = False) -> Any:
    """A window that is not raw has the table's own labels, which its positions do not give."""
    return _windowed(window, partial(call, func)) if raw else NotImplemented


for _class in (classes.Rolling, classes.Expanding):
    for _name in ("sum", "mean", "median", "min", "max", "var", "std", "skew", "kurt"):
        rule(getattr(_class, _name))(partial(_statistic, _name))
    rule(_class.quantile)(_quantile)
    rule(_class.apply)(_applied)


@rule(pd.Series.ewm)
def _ewm(self: Any, **options: Any) -> Any:
    window = self.ewm(**stripped(options))
    if window.times is None:
        window._com = through_source(
            get_center_of_mass, *map(options.get, ("com", "span", "halflife", "alpha"))
        )
    return window


def _decaying(name: str, window: Any, bias: bool = False) -> Any:
    if window.times is not None or window.ignore_na or hasattr(window, "_grouper"):
        return NotImplemented
    rate = 1 / (1 + window._com)

    def smooth(column: Any) -> Any:
        mean, variance, weight, squares, found = np.nan, 0.0, 0.0, 0.0, []
        for each in column.numbers:
            weight, squares = weight * (1 - rate), squares * (1 - rate) ** 2
            if not np.isnan(each):
                own, gap = (1.0 if window.adjust else rate, each - mean) if weight else (1.0, 0.0)
                share = own / (weight + own)
                mean = mean + share * gap if weight else each
                variance = (1 - share) * (variance + share * gap * gap)
                weight, squares = weight + own, squares + own * own
                weight, squares = (weight, squares) if window.adjust else (1.0, squares / weight**2)
            if name == "mean":
                found.append(mean)
            elif bias or weight**2 > squares:
                found.append(variance if bias else variance / (1 - squares / weight**2))
            else:
                found.append(np.nan)
        is_early = np.cumsum(~column.isna()) < window.min_periods
        found = call(np.where, is_early, np.nan, found)
        return Column(np.sqrt(found) if name == "std" else found)

    return retyped(retyped(retyped(window._selected_obj.copy(), promoted), smooth), settled)


for _name in ("mean", "var", "std"):
    rule(getattr(classes.ExponentialMovingWindow, _name))(partial(_decaying, _name))
