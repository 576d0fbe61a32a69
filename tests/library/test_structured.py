"""Structured arrays, against NumPy's own."""

import numpy as np
import pytest
from checks import wiggle

import retrograd as rg

# It is packed, so its floats are not aligned.
BODY = np.dtype([("id", "i4"), ("x", "f8", 3), ("mass", "f8"), ("name", "U3")])
POINT = np.dtype([("a", "f8"), ("b", "f8")])


def bodies():
    made = np.zeros(5, BODY)
    made["id"], made["name"] = [3, 1, 4, 1, 5], ["sun", "io", "", "b", "c"]
    made["x"], made["mass"] = wiggle((5, 3)), 2 + wiggle(5, 1.0)
    return made


def points():
    return wiggle((6, 2)).view(POINT)[:, 0].copy()


def by_fields(a, p):
    a["x"] += a["mass"][:, None]
    p["a"] = p["b"] * 2
    return a["x"][1], a.shape, a.ndim, a.size, len(a), [p[name].sum() for name in p.dtype.names]


def by_records(a, p):
    for body in a:
        body["mass"] *= body["x"][0] + body[0]
    first, second = p[1]
    p[0], p[2:4], p[5] = (second, first), p[4], 7
    return a[1], p[0]["a"], isinstance(a[0], np.void), isinstance(a, np.ndarray)


def selected(a, p):
    p[["a", "b"]] = p[["b", "a"]]
    return a[a["mass"] > 2], a[[2, 0]], a[..., 1:3].copy(), p.reshape(2, -1)[:, 1], a[["x", "id"]]


def made(a, p):
    new = np.zeros(len(p), dtype=[("at", POINT), ("z", complex)])
    new["at"], new[1]["z"] = p, 2j
    new[2]["at"]["b"] = a[0]["mass"]
    rows = np.array([(p[0]["a"], 1), (2.0, 3)], "f4,i8")
    return new, rows, np.ones_like(p), np.concatenate((a, a[:2])), p.astype("f4,f8")


def in_order(a, p):
    p.sort(order="b")
    return np.argsort(a[["id", "mass"]], order="id"), np.sort(p)


@pytest.mark.heavy(keep=0)
@pytest.mark.parametrize("f", [by_fields, by_records, selected, made, in_order])
def test_results_and_writes_are_numpys(f):
    ours, theirs = (bodies(), points()), (bodies(), points())
    for found, wanted in zip((*rg.jit(f)(*ours), *ours), (*f(*theirs), *theirs), strict=True):
        assert type(found) is type(wanted)
        np.testing.assert_array_equal(found, wanted, strict=True)


def test_a_returned_argument_is_the_callers_own():
    p = points()
    whole, tail = rg.jit(lambda p: (p, p[1:]))(p)
    assert whole is p and np.shares_memory(tail, p)


def inertia(a):
    total = 0.0
    for i in rg.prange(len(a)):
        total += a[i].mass * (a.x[i] @ a.x[i])
    return total


@pytest.mark.heavy(keep=0)
@pytest.mark.parametrize("options", [{}, {"device": "cuda-sim"}])
def test_a_derivative_has_the_same_fields(options):
    a = bodies().view(np.recarray)
    gradient = rg.grad(rg.jit(inertia), **options)(a)
    np.testing.assert_allclose(gradient.mass, np.sum(a.x**2, 1))
    np.testing.assert_allclose(gradient.x, 2 * a.mass[:, None] * a.x)
    assert gradient.dtype == a.dtype and not gradient.id.any()
    slope = rg.jvp(rg.jit(inertia), (a,), (a,), **options)[1]
    assert slope == pytest.approx(3 * inertia(a))


TABLE = bodies()


@pytest.mark.heavy(keep=0)
def test_a_global_table_and_records_that_are_made_of_a_parameter():
    def f(s):
        p = np.empty(len(TABLE), POINT)
        for i, row in enumerate(TABLE):
            p[i] = s * row["mass"], s
        return p["a"] @ p["b"]

    assert rg.grad(rg.jit(f))(1.5) == pytest.approx(3 * TABLE["mass"].sum())


@pytest.mark.interpreted
def test_the_interpreted_tier_reads_one_but_is_not_differentiated_by_it():
    def f(s, p):
        return eval("s * p['a'][0]")

    with pytest.warns(rg.InterpretedWarning):
        assert rg.grad(f)(2.0, points()) == points()["a"][0]
        with pytest.raises(TypeError, match="structured array"):
            rg.grad(f, 1)(2.0, points())


@pytest.mark.parametrize(
    ("f", "words"),
    [
        (lambda a: a["name"], "has the dtype <U3"),
        (lambda a: a == a, "not supported for structured"),
        (lambda a: np.sum(a), "of structured arrays is not supported"),
        (lambda a: a.mass, "no attribute `mass`"),
        (lambda a: np.array(a, float), "cannot be converted"),
        (lambda a: np.zeros(2, BODY, "F"), "argument"),
    ],
)
def test_what_is_refused(f, words):
    with pytest.raises(rg.CompileError, match=words):
        rg.jit(f)(bodies())
