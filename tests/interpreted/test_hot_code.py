"""Hot calls and loops run as machine code, and mean what they meant."""

import datetime
import gc
import math
import weakref
from dataclasses import dataclass

import numpy as np
import pytest

import retrograd as rg
from retrograd.dispatch.recent import MOST_ON_PROBATION
from retrograd.interpreted import hot

pytestmark = [
    pytest.mark.interpreted,
    pytest.mark.filterwarnings("ignore::retrograd.InterpretedWarning"),
]


def day():
    return datetime.date.fromisoformat("2020-01-01").day


def relax(u, v, rate):
    for i in range(1, len(u)):
        v[i] = u[i] + rate * math.sin(u[i - 1])
    return v, u


def calls(x):
    u, v = x * 1.0, np.zeros(len(x))
    first = u[:2]
    for _ in range(5):
        u, v = relax(u, v, x[0] * day())
    return u @ v + first[1]


def loops(x):
    u, t, total = np.zeros(len(x)), 0.0 * day(), 0
    for step in range(9):
        u += np.cos(u * x + t)
        t += 0.1
        total += u[step % 3] * x[0]
    return total * len({t: step}) + u.sum()  # a key must not have become differentiated


@dataclass
class Body:
    position: np.ndarray
    energy: float = 0.0


def fields(x):
    body = Body(x * day())
    for _ in range(9):
        body.position = np.sin(body.position) + x
        body.energy += body.position[0]
    return body.energy * body.position[1]


WEIGHTS = np.ones(6)


def weighted(u, at, gains):
    found = np.zeros(len(u))
    for i in range(len(u)):
        found[i] = math.sin(u[at[i]] * gains[i] * WEIGHTS[i])
    return found


def constants_that_change(x):
    u, at, gains = x * day(), np.arange(6), np.ones(6)
    WEIGHTS[:] = 1
    for _ in range(4):
        u = weighted(u, at, gains)
        at[:], gains[:], WEIGHTS[:] = np.roll(at, day()), gains + 0.2, WEIGHTS * 0.9
    return u @ x


def draws(x):
    u, rng = x * day(), np.random.default_rng(day())
    for _ in range(9):
        u = np.sin(u + x * rng.normal(size=len(x)))
    return u @ x * rng.random()


@pytest.mark.heavy(keep=1)
@pytest.mark.parametrize("f", [calls, loops, fields, constants_that_change, draws])
def test_compiled_parts_give_the_interpreted_derivatives(f, monkeypatch):
    x, compiled = np.linspace(0.3, 1, 6), []
    transforms = [rg.grad(f), lambda x: rg.jvp(f, (x,), (x,))]
    if f is loops:

        def slope(x):
            return rg.jvp(f, (x,), (np.cos(np.arange(6)),))[1]

        transforms += [lambda x: rg.hvp(f, (x,), x), rg.grad(slope)]
        transforms += [lambda x: rg.jvp(slope, (x,), (x,))]
    wanted = [each(x) for each in transforms]

    def counted(*args, original=hot.compiled_call):
        compiled.append(found := original(*args))
        return found

    monkeypatch.setattr(hot, "compiled_call", counted)
    monkeypatch.setattr("retrograd.interpreted.loops.compiled_call", counted)
    monkeypatch.setattr(hot, "WORTH_COMPILING", 1)
    monkeypatch.setattr(hot, "WORTH_DISPATCHING", 0)
    for transform, expected in zip(transforms, wanted):
        compiled.clear()
        np.testing.assert_allclose(transform(x), expected, rtol=1e-11)
        assert compiled


def test_the_data_of_compiled_closures_is_freed(monkeypatch):
    def step(data):
        def weigh(x):
            return x * data[0]

        return rg.grad(lambda x: day() * sum(weigh(k * x) for k in range(4)))(1.0)

    monkeypatch.setattr(hot, "WORTH_COMPILING", 0)
    monkeypatch.setattr(hot, "WORTH_DISPATCHING", 0)
    references = []
    for _ in range(3 * MOST_ON_PROBATION):
        references.append(weakref.ref(data := np.ones(9)))
        assert step(data) == 6
    gc.collect()
    assert sum(each() is not None for each in references) <= 2 * MOST_ON_PROBATION
