"""Any Python under a derivative: what falls back, what it leaves behind, and what is refused."""

import array
import cmath
import contextlib
import copy
import csv
import ctypes
import datetime
import heapq
import io
import json
import logging
import math
import operator
import pickle
import re
import struct
from collections import OrderedDict, defaultdict, deque, namedtuple
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction
from functools import cached_property, lru_cache, reduce

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.transforms import Affine2D
from tqdm import tqdm

import retrograd as rg
from retrograd.interpreted import graph

pytestmark = [
    pytest.mark.interpreted,
    pytest.mark.filterwarnings("ignore::retrograd.InterpretedWarning"),
]
X = np.array([0.7, 1.3, 0.4, 2.1])


class Vector:
    def __init__(self, x, y):
        self.__x, self.y = float(x), y

    def __add__(self, other):
        return Vector(self.__x + other.__x, math.hypot(self.y, other.y))

    def __rmul__(self, k):
        return Vector(k * self.__x, math.exp(k) * self.y)

    def __iter__(self):
        yield from (math.sin(self.__x), self.y)

    @cached_property
    def length(self):
        return math.sqrt(sum(each**2 for each in self))


@dataclass(frozen=True)
class Shifted(Vector):
    offset: float
    log: float = field(init=False)

    def __post_init__(self):
        object.__setattr__(self, "log", math.log(self.offset))


@lru_cache
def legendre(n, x):
    return (
        x**n if n < 2 else ((2 * n - 1) * x * legendre(n - 1, x) - (n - 1) * legendre(n - 2, x)) / n
    )


def objects(x):
    v = Vector(*x[:2]) + x[2] * Vector(x[3], 1.0)
    a, b = copy.deepcopy(v)
    return [v.length, a * b, Shifted(x[0]).log]


def containers(x):
    totals, queue, recent = defaultdict(float), [], deque(maxlen=2)
    for k, value in enumerate(x):
        totals[k % 2] += value**2
        heapq.heappush(queue, (value, k))
        recent.append(value)
    best = sorted(x, key=lambda value: math.cos(value))[0]
    return [*totals.values(), queue[0][0], best, reduce(math.atan2, recent), legendre(30, x[0])]


def control(x):
    days = (datetime.date(2020, 3, 1) - datetime.date(2020, 2, 1)).days
    logging.getLogger(__name__).info("%f", x[0])
    try:
        y = 1 / (float(x[0]) - float(x[0]))
    except ZeroDivisionError:
        y = x[1] / days
    match x[2].item():
        case float(z) if re.match(r"0\.\d", "%.2f" % z):  # noqa: UP031
            y *= z
    return y + cmath.exp(1j * x[3]).imag + math.fsum(map(math.log, x))


def threads(x):
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(lambda value: np.sin(value) * x[0], x))


def inner_derivatives(x):
    slope = rg.grad(lambda y: np.sum(np.sin(x * y)) * len(str(y)[:0] + "a"))(x[0])
    return slope * rg.jvp(lambda y: y * y * x[1], (x[2],), (x[3],))[1]


class Positive:
    def __get__(self, owner, cls):
        return math.exp(owner.log)

    def __set__(self, owner, value):
        owner.log = math.log(value)


class Orbit:
    radius = Positive()

    def __init__(self, radius):
        self.radius, self.steps = radius, 0

    def __setattr__(self, name, value):
        super().__setattr__(name, float(value))

    def __iter__(self):
        return self

    def __next__(self):
        if self.steps == 3:
            raise StopIteration
        self.steps, self.radius = self.steps + 1, math.sqrt(self.radius)
        return self.radius

    def __enter__(self):
        return math.sin(self.radius)

    def __exit__(self, *error):
        self.radius = math.hypot(self.radius, 1)

    def __lt__(self, other):
        return math.fabs(self.radius) < math.fabs(other.radius)

    def __float__(self):
        return self.radius

    def __repr__(self):
        return "Orbit(%.2f)" % self.log  # noqa: UP031


def special_methods(x):
    inner, outer, *_ = orbits = sorted(map(Orbit, x))
    with inner as phase:
        print(orbits, inner < outer)
    return [phase, math.cos(inner), next(outer), *list(outer), sum(orbits[2])]


def idioms(x):
    by_value = {each: math.sin(each) for each in tqdm(x, disable=True)}
    best = max(by_value, key=by_value.get)
    print(f"best={best}", float("0.5"))
    unwrapped = x[0].value if hasattr(x[0], "value") else getattr(x[0], "x", x[0])
    return best * by_value[best] + unwrapped * copy.copy(x)


def test_keys_are_plain_afterwards(agrees):
    seen = {}
    rg.grad(lambda x: seen.setdefault((x, "sine"), math.sin(x)))(0.5)
    assert [(type(key[0]), type(value)) for key, value in seen.items()] == [(float, float)]


@pytest.mark.parametrize(
    "f", [objects, containers, control, threads, inner_derivatives, special_methods, idioms]
)
def test_values_and_derivatives(agrees, f):
    agrees(f, X)


def dated(x):
    return np.sum(np.sin(x) * x[0]) * datetime.date.fromisoformat("2020-01-02").day


def test_it_falls_back_with_one_warning_that_has_the_line():
    with pytest.warns(rg.InterpretedWarning, match="fromisoformat") as caught:
        found = [rg.grad(dated)(X), rg.grad(dated)(X), rg.vjp(dated, X)[1](1.0)[0]]
    assert [each.filename for each in caught] == [__file__]
    wanted = 2 * (np.cos(X) * X[0] + np.eye(4)[0] * np.sin(X).sum())
    np.testing.assert_allclose(found, [wanted] * 3)
    for refusing in (rg.grad(dated, fallback=False), rg.grad(rg.jit(dated)), rg.jit(dated)):
        with pytest.raises(rg.CompileError):
            refusing(X)


def test_every_transform_agrees():
    hessian = rg.hessian(dated)(X)
    for mode in ("forward", "reverse"):
        np.testing.assert_allclose(rg.jacobian(rg.grad(dated), mode=mode)(X), hessian)
    np.testing.assert_allclose(rg.hvp(dated, (X,), X), hessian @ X)
    batch = rg.jvp(dated, (X,), (np.eye(4),), batched=True)[1]
    np.testing.assert_allclose(batch, rg.grad(dated)(X))
    sparse = rg.jacobian(lambda x: dated(x[:1]) * 0 + x**2, sparsity=np.eye(4))(X)
    np.testing.assert_allclose(sparse.toarray(), np.diag(2 * X))
    rg.check_grads(dated, (X,))


Pair = namedtuple("Pair", "a b")
HISTORY, BUFFER, LAST = [], np.zeros(3), None


@dataclass
class State:
    u: np.ndarray
    rates: dict
    t: float = 0.0


def test_everything_is_plain_afterwards():
    def step(state, pair, z, log):
        global LAST
        state.u[1:] *= state.rates[1]
        state.t += pair.a * abs(z) ** 2
        BUFFER[:2] = state.u[:2]
        HISTORY.append((LAST := state.t, BUFFER[1:]))
        log["u"] = state.u
        return dated(state.u) * 0 + state.t * pair.b[1] + BUFFER.sum(), state.u[:1]

    state, log = State(np.ones(3), OrderedDict({1: 2.0})), {}
    by, aux = rg.grad(step, (0, 1, 2), has_aux=True)(state, Pair(3.0, [1.0, 5.0]), 1j, log)
    assert (by[0].u.tolist(), by[0].rates, by[0].t) == ([1, 2, 0], {1: 1.0}, 5.0)
    assert (by[1].a, by[1].b.tolist(), by[2]) == (5.0, [0, 3], 30j)
    assert (state.u.tolist(), BUFFER.tolist(), state.t) == ([1, 2, 2], [1, 2, 0], 3.0)
    assert {type(each) for each in (state.t, LAST, HISTORY[-1][0])} == {float}
    assert log["u"] is state.u and aux.base is state.u and HISTORY[-1][1].base is BUFFER


def earlier_view(x):
    a = np.zeros(4)
    view = memoryview(a)
    a[:] = x
    return view[0] * x[0]


def swallowed(x):
    try:
        return struct.unpack("d", struct.pack("d", x[0]))[0]
    except Exception:
        return 0.0


def through_a_netlist(x):
    return float(f"R1 1 2 {x[0]:.6e}".split()[-1])


def through_a_table(x):
    csv.writer(file := io.StringIO()).writerow(x)
    return np.loadtxt(io.StringIO(file.getvalue()), delimiter=",").sum()


def through_a_file(x):
    np.save(file := io.BytesIO(), x)
    file.seek(0)
    return np.load(file).sum()


@pytest.mark.parametrize(
    "f",
    [
        earlier_view,
        swallowed,
        through_a_netlist,
        through_a_table,
        through_a_file,
        lambda x: eval("2 * %r" % float(x[0])),  # noqa: UP031
        lambda x: np.array([str(x[0])], float)[0],
        lambda x: Figure().subplots().plot(x)[0].get_ydata()[0],
        lambda x: Figure().subplots().hist(x)[1][0],
        lambda x: float(repr(x[0].item())),
        lambda x: float(Decimal(str(x[0])) * 2),
        lambda x: float(Fraction(str(x[0])) * 2),
        lambda x: complex(str(x[0])).real,
        lambda x: float(np.format_float_positional(x[0])),
        lambda x: np.fromstring(np.array2string(x)[1:-1], sep=" ")[0],
        lambda x: json.loads(json.dumps(x[0])),
        lambda x: pickle.loads(pickle.dumps(x))[0],
        lambda x: array.array("d", x)[0],
        lambda x: ctypes.c_double(x[0]).value,
        lambda x: np.frombuffer(x.tobytes())[0],
        lambda x: x.view(np.int64).view(float)[0],
        lambda x: {X[0]: 1.0}[x[0]],
        lambda x: Affine2D().rotate(x[0]).transform([1.0, 2.0])[0],
        lambda x: {x[0]: x[1]}[2 * x[0] - rg.stop_gradient(x[0])],
        lambda x: memoryview(x)[0],
    ],
)
def test_no_value_is_smuggled_out(agrees, f):
    with pytest.raises(rg.CompileError, match="Hint: "):
        rg.grad(f)(X.copy())


@pytest.mark.parametrize("name", ["value", "_value", "x", "y", "number", "buffer", "window"])
def test_code_that_unwraps_its_argument_finds_nothing_to_unwrap(agrees, name):
    """`eval` of compiled code has no hooks, and `attrgetter` is native."""
    code = compile("getattr(x, name, x)", "<no source>", "eval")

    def unwrapped(x):
        with contextlib.suppress(AttributeError):
            x = operator.attrgetter(name)(x)
        return eval(code, {"x": x, "name": name})

    agrees(lambda x: unwrapped(x[0] * x[1]) * unwrapped(x[1:]), X, second=False)


@pytest.mark.parametrize("cls", [graph.Scalar, graph.Array])
def test_a_differentiated_value_has_no_name_that_code_might_try(cls):
    own = {*dir(cls)} - {*dir(np.ndarray), *dir(np.float64)}
    assert [name for name in own if not name.endswith("_")] == []


def test_a_write_to_an_alias_of_an_input_is_ambiguous(agrees):
    def f(x, y):
        y[0] = 5.0
        return x.sum()

    with pytest.raises(ValueError, match="ambiguous"):
        rg.grad(f)(x := X.copy(), x)


def native_sinh(x):
    return struct.unpack("d", struct.pack("d", math.sinh(x)))[0]


def test_a_custom_rule_may_wrap_native_code(agrees):
    forward, backward, opaque = (cls(native_sinh) for cls in (rg.custom_jvp, *[rg.custom_vjp] * 2))
    forward.defjvp(lambda x, dx: (forward(*x), dx[0] * math.cosh(*x)))
    backward.defvjp(lambda x: (backward(x), x), lambda x, seed: (seed * math.cosh(x),))
    agrees(lambda x: forward(x[0]) * backward(x[1] * x[0]), X)
    opaque.defvjp(
        lambda x: (opaque(x), x), lambda x, seed: (array.array("d", [seed])[0] * math.cosh(x),)
    )
    agrees(lambda x: opaque(x[0]), X, second=False)
    assert rg.grad(lambda x: x * native_sinh(rg.stop_gradient(x)))(1.0) == math.sinh(1)


@pytest.mark.parametrize(
    ("f", "slope"),
    [
        (lambda x: math.copysign(math.tanh(abs(x[0])), x[0]), 1.0),
        (lambda x: np.sum(np.maximum(x, 0) - abs(-2 * x) / 4), 0.5),
        (lambda z: np.sum(np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z)))), 0.5),
        (lambda z: math.log1p(math.exp(-abs(z[0]))) + max(0.0, z[0]), 0.5),
        (lambda z: np.sum(np.maximum(z, 0) + np.minimum(z, 0)), 1.0),
        (lambda z: abs(z[0]) if z[0] >= 0 else z[0], 1.0),
        (lambda z: np.sum(np.where(z > 0, z, 0) + np.where(z < 0, z, 0)), 1.0),
        (lambda z: np.sum(np.minimum(z, 0) + z * (z >= 0) + np.minimum(0, z) + z * (z > 0)), 2.0),
        (lambda z: np.sum(np.maximum(0, z) - np.fmax(z, 0)), 0.0),
        (lambda z: np.sign(z[0]) * math.sinh(abs(z[0])), 1.0),
        (lambda z: np.sum(abs(z)), 0.0),
    ],
)
def test_kinks_that_cancel_give_the_smooth_slope(agrees, f, slope):
    assert rg.grad(f)(np.zeros(1))[0] == slope


@pytest.mark.parametrize("pick", [lambda z: z, lambda z: z[0]])
def test_a_product_of_two_lengths_has_its_curvature_at_zero(agrees, pick):
    def f(z):
        return np.sum(abs(z := pick(z)) * np.fabs(-3 * z))

    assert rg.hessian(f)(np.array([0.0, 1.0]))[0, 0] == 6


@pytest.mark.parametrize("solve", [None, lambda apply, b: b / apply(np.ones(b.shape))])
def test_implicit_ignores_how_the_root_was_found(agrees, solve):
    def root(c):
        return rg.implicit(lambda x, c: x**3 - c, np.cbrt(rg.stop_gradient(c)), c, solve=solve)

    agrees(root, X)


def test_explain_lists_an_obstacle_in_each_function():
    def matched(x):
        return x * len(re.findall("a", "banana"))

    report = rg.explain(lambda x: dated(matched(x)), X, argnums=0)
    assert [each.text[:10] for each in report.interpreted] == ["return np.", "return x *"]
    assert "findall" in str(report)


def test_the_fraction_of_an_infinity_is_zero(agrees):
    def fractions(x):
        far = x[0] * math.inf
        return [math.modf(far)[0], np.modf(far)[0], *math.modf(x[1]), *np.modf(x[1])]

    with np.errstate(invalid="ignore"):
        agrees(fractions, np.array([1.0, -2.25]), second=False)
