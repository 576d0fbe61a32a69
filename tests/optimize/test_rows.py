"""A list of small arrays becomes one array, unless a copy could be told from the original."""

import numpy as np
import pytest
from checks import Case, check_gradient, check_value, wiggle

import retrograd as rg
from retrograd.compiler.passes import BEFORE_RACE_CHECK
from retrograd.compiler.pipeline import Pipeline
from retrograd.frontend import translate
from retrograd.ir import ops
from retrograd.optimize.extents import is_list_of_arrays
from retrograd.trees.flatten import flatten


def appended(x):
    path = [np.ones(3)]
    for p in x:
        path.append(np.sin(path[-1] * p))
    return np.sum(path[2] * path[-1])


def updated_in_place(x):
    sums = [np.outer(p, p) for p in x]
    for k in range(len(x) - 1, 0, -1):
        sums[k // 2] += np.sin(sums[k])
    return np.sum(sums[0])


def one_array_twice(x):
    rows = []
    for p in x:
        row = np.sin(p)
        rows.append(row)
        rows.append(row)
    rows[0][1] = x[3, 2]
    return np.sum(rows[1] ** 2)


def written_after_it_is_stored(x):
    rows, row = [], np.zeros(3)
    for p in x:
        row += p
        rows.append(row)
    return np.sum(rows[0] ** 2)


def item_outlives_its_place(x):
    rows = [np.sin(p) for p in x]
    first = rows[0]
    rows[0] = np.cos(x[1])
    first *= 2
    return np.sum(first * rows[0])


def item_written_after_growth(x):
    rows = [np.sin(x[0])]
    first = rows[0]
    for k in range(3 * len(x)):
        rows.append(x[k % 7] * 2)
    first *= x[1]
    return np.sum(rows[0] * rows[-1])


def lengths_differ(x):
    rows = []
    for p in x:
        rows.append(np.sin(p) if p[0] > 0 else np.cos(p[:2]))
    return sum(np.sum(row) for row in rows)


def case_of(function):
    return Case(function, lambda: (wiggle((7, 3)),), (0,), options={"fallback": False})


@pytest.mark.heavy(keep=1)
@pytest.mark.parametrize("function", [appended, updated_in_place])
def test_items_become_rows(function):
    program = translate(function, flatten((wiggle((7, 3)),)).kinds).program
    made = (op for op in Pipeline().run(BEFORE_RACE_CHECK, program).walk() if op.code is ops.ALLOC)
    assert not any(is_list_of_arrays(op.result) for op in made)
    check_gradient(case_of(function))


@pytest.mark.heavy(keep=1)
@pytest.mark.parametrize(
    "function",
    [
        one_array_twice,
        written_after_it_is_stored,
        item_outlives_its_place,
        item_written_after_growth,
        lengths_differ,
    ],
)
def test_sharing_is_kept(function):
    check_value(case_of(function))


def built_on_each_step(x, steps):
    total = 0.0
    for _ in range(steps):
        values = [total]
        for value in x:
            values.append(value + total)
        for a in values:
            for b in values:
                total += 1e-3 * a * b
    return total


def kept_between_steps(x):
    total, values = 0.0, []
    for p in x:
        if p[0] > 0:
            values = [p[1]]
        values.append(p[2])
        total += values[0] * values[-1]
        values[0] = total
    return total


@pytest.mark.heavy(keep=0)
def test_a_later_step_does_not_overwrite_a_list_of_its_own():
    x = 0.1 * wiggle(60)
    assert rg.explain(built_on_each_step, x, 3, argnums=0).tape_bytes < 8 * len(x) ** 2
    check_gradient(Case(built_on_each_step, lambda: (x[:10].copy(), 3), (0,)))
    check_gradient(case_of(kept_between_steps))
