"""The means and the spreads of `statistics`."""

import math
import statistics
from typing import Any

from retrograd.library.registry import implements, internal


@implements(statistics.fmean, statistics.mean)
def fmean(data: Any) -> float:
    items = list(data)
    if not items:
        raise statistics.StatisticsError("mean requires at least one data point")
    return math.fsum(items) / len(items)


@implements(statistics.variance)
def variance(data: Any) -> float:
    return _squared_deviation(list(data), 1)


@implements(statistics.pvariance)
def population_variance(data: Any) -> float:
    return _squared_deviation(list(data), 0)


@implements(statistics.stdev)
def deviation(data: Any) -> float:
    return math.sqrt(_squared_deviation(list(data), 1))


@implements(statistics.pstdev)
def population_deviation(data: Any) -> float:
    return math.sqrt(_squared_deviation(list(data), 0))


@internal
def _squared_deviation(items: Any, lost: int) -> float:
    if len(items) <= lost:
        raise statistics.StatisticsError("there are too few data points")
    centre = math.fsum(items) / len(items)
    return math.fsum([(item - centre) ** 2 for item in items]) / (len(items) - lost)
