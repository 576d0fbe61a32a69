"""Each eval through the tool's protocol, at a small size. GradBench's own check accepts zero for a
small derivative, so these are relative: against differences of the objective."""

import io
import json
from pathlib import Path

import numpy as np
import pytest
from checks import agree, wiggle

FOLDER = Path(__file__).parents[2] / "benchmarks" / "gradbench"


@pytest.fixture
def exchange(monkeypatch, capsys):
    monkeypatch.syspath_prepend(FOLDER)
    import tool

    def run(*messages):
        lines = (
            json.dumps({"id": k, **m}, default=np.ndarray.tolist) for k, m in enumerate(messages)
        )
        monkeypatch.setattr("sys.stdin", io.StringIO("\n".join(lines)))
        tool.main()
        replies = list(map(json.loads, capsys.readouterr().out.splitlines()))
        assert [reply["id"] for reply in replies] == list(range(len(messages)))
        return replies

    return run


@pytest.fixture
def evaluate(exchange):
    def run(module, function, fields):
        given = {**fields, "min_seconds": 0}
        (reply,) = exchange(
            {"kind": "evaluate", "module": module, "function": function, "input": given}
        )
        assert reply["success"], reply["error"]
        return reply["output"]

    return run


def slope(function, fields, direction, step=1e-6):
    above, below = (
        np.array(function(fields | {name: fields[name] + h * d for name, d in direction.items()}))
        for h in (step, -step)
    )
    return (above - below) / (2 * step)


def directions(fields, names):
    return {name: wiggle(np.shape(fields[name]), 9.0 + k) for k, name in enumerate(names)}


def test_the_protocol(exchange):
    start, known, unknown, double, repeated, analysis = exchange(
        {"kind": "start"},
        {"kind": "define", "module": "hello"},
        {"kind": "define", "module": "absent"},
        {"kind": "evaluate", "module": "hello", "function": "double", "input": 3},
        {
            "kind": "evaluate",
            "module": "lse",
            "function": "primal",
            "input": {"x": [1], "min_runs": 3, "min_seconds": 0},
        },
        {"kind": "analysis", "of": 3, "valid": True},
    )
    assert (start["tool"], known["success"], unknown["success"]) == ("retrograd", True, False)
    assert (double["output"], analysis) == (6.0, {"id": 5})
    assert [timing["name"] for timing in repeated["timings"]] == ["compile", *["evaluate"] * 3]


GMM = {
    "alpha": wiggle(3),
    "mu": wiggle((3, 5), 1),
    "q": wiggle((3, 5), 2) / 2,
    "l": wiggle((3, 10), 3),
}
LSTM = {"main_params": wiggle((4, 20)), "extra_params": wiggle((3, 5), 1)}
SCALAR = {
    "llsq": ("primal", "gradient", {"x": wiggle(5)}, {"n": 11}),
    "lse": ("primal", "gradient", {"x": wiggle(9)}, {}),
    "ode": ("primal", "gradient", {"x": 2 + wiggle(5)}, {"s": 3}),
    "det": ("primal", "gradient", {"A": wiggle(25)}, {"ell": 5}),
    "gmm": ("objective", "jacobian", GMM, {"x": wiggle((7, 5), 4), "m": 1, "gamma": 0.8}),
    "lstm": (
        "objective",
        "jacobian",
        LSTM,
        {"state": wiggle((4, 5), 2), "sequence": wiggle((6, 5)) > 0},
    ),
}


@pytest.mark.heavy(keep=2)
@pytest.mark.parametrize("module", SCALAR)
def test_gradients(module, evaluate):
    primal, derivative, active, fixed = SCALAR[module]
    fields, direction = active | fixed, directions(active, active)
    want = slope(lambda moved: np.ravel(evaluate(module, primal, moved))[-1], fields, direction)
    got = evaluate(module, derivative, fields)
    gradient = np.concatenate([got[name] for name in active] if module == "gmm" else got, axis=None)
    agree(gradient @ np.concatenate(list(direction.values()), axis=None), want, 1e-6)


def test_kmeans(evaluate):
    points, centroids = wiggle((30, 5)), wiggle((30, 5))[:3] + 0.1
    distances = ((points[:, None] - centroids) ** 2).sum(axis=2)
    means = np.array([points[distances.argmin(axis=1) == k].mean(axis=0) for k in range(3)])
    fields = {"points": points, "centroids": centroids}
    agree(evaluate("kmeans", "cost", fields), distances.min(axis=1).sum())
    agree(evaluate("kmeans", "dir", fields), centroids - means)


@pytest.mark.heavy
def test_ba(evaluate):
    active = {"cam": wiggle(11), "x": wiggle(3, 1) + 2, "w": 0.4}
    fields, direction = (
        active | {"n": 2, "m": 3, "p": 4, "feat": [1, 2]},
        directions(active, active),
    )
    want = slope(
        lambda moved: evaluate("ba", "objective", moved)["reproj_error"]["elements"],
        fields,
        direction,
    )
    got = evaluate("ba", "jacobian", fields)
    agree(np.reshape(got["vals"][:30], (2, 15)) @ np.hstack(list(direction.values())), want, 1e-6)
    assert got["cols"][:15] == [*range(11), 22, 23, 24, 31]
    assert (got["rows"][-1], got["cols"][-1], got["vals"][-1]) == (124, 34, -0.8)


@pytest.mark.heavy
@pytest.mark.parametrize("count", [0, 5], ids=["simple", "complicated"])
def test_ht(count, evaluate):
    model = {
        "parents": np.arange(22) // 2 - 1,
        "base_relatives": np.eye(4) + wiggle((22, 4, 4)) / 9,
        "inverse_base_absolutes": np.eye(4) + wiggle((22, 4, 4), 1) / 9,
        "base_positions": wiggle((6, 4), 2),
        "weights": wiggle((6, 22), 3) / 9,
        "triangles": np.arange(18).reshape(6, 3) * 5 % 6,
        "is_mirrored": True,
    }
    data = {"model": model, "correspondences": [3, 0, 5, 3, 1], "points": wiggle((5, 3), 4)}
    fields = {"theta": wiggle(26), "us": wiggle((count, 2), 5), "data": data}
    along = wiggle(28, 6)
    direction = {"us": along[:2], "theta": along[2:]}
    want = slope(lambda moved: evaluate("ht", "objective", moved), fields, direction)
    agree(np.array(evaluate("ht", "jacobian", fields)) @ along[0 if count else 2 :], want, 1e-6)


@pytest.mark.heavy
@pytest.mark.parametrize("modes", ["ff", "fr", "rf", "rr"])
def test_nested_optimisers(modes, evaluate):
    agree(evaluate("particle", modes, {"w": 0}), 0.2071918746486116, 1e-9)
    agree(evaluate("saddle", modes, {"start": [1, 1]}), [8.246324826140356e-06] * 4, 1e-9)
