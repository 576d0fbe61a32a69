"""pandas under a derivative, against differences of what it gives for plain numbers."""

import io
import math

import numpy as np
import pandas as pd
import pytest

import retrograd as rg

pytestmark = [
    pytest.mark.interpreted,
    pytest.mark.filterwarnings("ignore::retrograd.InterpretedWarning"),
]

X = np.random.default_rng(0).uniform(0.3, 1.3, 12)
DATES = pd.date_range("2024-01-01", periods=12, freq="5D")
TABLE = pd.DataFrame({"site": list("abc") * 4, "rain": np.cos(np.arange(12.0))}, DATES)


def with_flow(x):
    return TABLE.assign(flow=x)


def edited(x):
    table = TABLE.copy()
    table.loc[table.site == "a", "rain"] *= x[0]
    table.at[DATES[1], "rain"] = x[1]
    table["rain"] += x[2]
    table.rain = table.rain * x
    print(table, table.describe())
    table.to_csv(io.StringIO())
    return table.rain


def on_shared_memory(x):
    series = pd.Series(flows := np.zeros(12), copy=False)
    flows[:] = x
    return series.sum()


def with_gaps(x):
    return pd.DataFrame(x.reshape(4, 3) + np.where(np.eye(4, 3), np.nan, 0))


CASES = [
    lambda x: with_gaps(x).rank() * with_gaps(x).groupby(list("abab")).rank() * x[0],
    lambda x: [row.sum() for _, row in with_gaps(x).iterrows()],
    lambda x: np.maximum(with_gaps(x), 1) + np.minimum(x[0], with_gaps(x)),
    lambda x: np.maximum(with_gaps(x), with_gaps(x[::-1]).shift()),
    lambda x: np.maximum(TABLE.rain, x[0]),
    edited,
    on_shared_memory,
    lambda x: np.exp(-x[0] * TABLE.rain).where(TABLE.rain > 0, x[1]).cumsum(),
    lambda x: with_flow(x).groupby("site").agg({"flow": ["mean", "std"], "rain": "sum"}),
    lambda x: with_flow(x).groupby("site").flow.quantile(0.3),
    lambda x: with_flow(x).groupby("site").flow.rolling(2).std(0),
    lambda x: with_flow(x).flow.resample("D").interpolate().rolling("7D").std(),
    lambda x: with_flow(x).flow.ewm(halflife=3 * x[0]).std() + TABLE.rain.ewm(x[1]).mean(),
    lambda x: with_flow(x).apply(lambda row: math.sin(row.flow) * row["rain"], axis=1),
    lambda x: pd.DataFrame({"a": x, "b": x**2}).apply(lambda row: row.a * row["b"], axis=1),
    lambda x: [row.flow * row.rain for row in with_flow(x).nlargest(3, "flow").itertuples()],
    lambda x: with_flow(x).merge(pd.DataFrame({"site": list("abc"), "w": x[:3]})).eval("flow * w"),
    lambda x: with_flow(x).flow.describe() * pd.Series(x).skew() * pd.Series(x).kurt(),
    lambda x: pd.DataFrame(x.reshape(4, 3)).corr(),
]


@pytest.mark.parametrize("f", CASES, ids=map(str, range(len(CASES))))
def test_values_and_derivatives(f):
    def loss(x):
        found = np.nan_to_num(np.ravel(np.asarray(f(x))))
        return found @ np.cos(np.arange(found.size))

    v = np.sin(1.0 + np.arange(12))
    value, gradient = rg.value_and_grad(loss)(X)
    assert value == pytest.approx(loss(X))
    assert gradient @ v == pytest.approx((loss(X + 1e-6 * v) - loss(X - 1e-6 * v)) / 2e-6, 1e-5)


def test_a_table_is_plain_afterwards():
    table = TABLE.copy()

    def runoff(rate):
        table["flow"] = rate * table.rain
        return table.flow.sum()

    assert rg.grad(runoff)(2.0) == pytest.approx(TABLE.rain.sum())
    pd.testing.assert_frame_equal(table, with_flow(2 * TABLE.rain))


@pytest.mark.parametrize(
    "f",
    [
        lambda x: pd.read_csv(io.StringIO(with_flow(x).to_csv())).flow.sum(),
        lambda x: with_flow(x).flow.rolling(4).corr(TABLE.rain).sum(),
    ],
)
def test_what_has_no_rule_is_refused(f):
    with pytest.raises(rg.CompileError, match="Hint: "):
        rg.grad(f)(X)
