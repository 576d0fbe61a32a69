"""Calls, closures, recursion, comprehensions and dataclasses."""

import dataclasses
import functools
import math
from dataclasses import InitVar, dataclass, field
from typing import NamedTuple

import numpy as np
import pytest
from differential import agrees, run, translated

from retrograd import CompileError
from retrograd.language.transforms import Wrapped

X = np.array([0.5, -1.0, 2.0])


def blend(a, /, b=2.0, *rest, scale=3, **options):
    return scale * (a + b + sum(rest)) + options.get("shift", 0)


def doubled(function):
    @functools.wraps(function)
    def wrapper(*args, **keywords):
        return 2 * function(*args, **keywords)

    return wrapper


def test_arguments_of_every_sort():
    twice, shifted = doubled(blend), functools.partial(blend, 1.0, shift=4)

    def calls(x):
        inner = functools.partial(blend, scale=x)
        return blend(x), blend(x, 1, *(2, 3), **{"shift": x}), twice(x, b=0), shifted(x), inner(1)

    agrees(calls, (1.5,))


def test_dicts_with_constant_keys():
    def total(weights):
        merged = {**weights, "bias": 0.5}
        named = sum(len(name) * weight for name, weight in merged.items())
        return named, max(merged.values()), "a" in weights, merged, weights["b"]

    agrees(total, ({"a": 1.0, "b": 2.0},), ({"a": 1.0},))


def test_keyword_only_parameters_come_last():
    assert run(lambda x, *, scale: x * scale, 2, 3, keywords=("scale",)) == 6


def test_wrapped_functions_are_read_through():
    class Marked(Wrapped):
        __wrapped__ = staticmethod(blend)

    marked = Marked()
    assert run(marked, 1.0, 1.0, 1, keywords=("scale",)) == 2.0
    assert run(lambda x: marked(x), 1.0) == 9.0


def test_one_function_for_each_signature():
    def double(x):
        return x + x

    program = translated(lambda x: double(double(x)) + double(1), 1.0).program
    assert sum(name.startswith("double") for name in program.functions) == 2


def test_recursion_finds_its_result_type():
    def descend(x, n):
        return 0 if n == 0 else ascend(x[1:], n - 1) + x[0] * X[0]

    def ascend(x, n):
        if n == 0:
            return 1
        return descend(x, n) * 2

    agrees(descend, (X, 3), (X, 5))


def test_closures_see_current_values():
    def outer(x):
        def apply(function, value):
            return function(value)

        def scaled(value, offset=x):
            return gain * value + offset

        def power(n):
            return scaled(power(n - 1)) if n else 1.0

        gain, total = 2.0, 0.0
        for k in range(3):
            total += apply(scaled, k) + apply(lambda v: v * k + power(k), x)  # noqa: B023
            gain, x = gain + 1, x - 1
        return total

    agrees(outer, (1.5,))


def test_closures_outlive_their_maker():
    def counter(step):
        count = 0

        def advance():
            nonlocal count
            count += step
            return count

        return advance

    def use(step):
        first, second = counter(step), counter(2 * step)
        for _ in range(3):
            first()
        return first(), second()

    agrees(use, (0.5,), (3,))


def test_a_closure_that_could_go_stale_is_refused():
    def stale(x):
        kept = (lambda function: function)(lambda: x)
        x = x + 1
        return kept()

    with pytest.raises(CompileError, match="a variable it captures may change"):
        translated(stale, 1.0)


def test_comprehensions():
    def folds(x, n):
        i = 10
        pairs = sum(x[i] * x[j] for i in range(n) for j in range(i) if x[j] > 0)
        tests = any(x[k] < 0 for k in range(9)), all(v < n for v in x)
        small = [x[k] * i for k in range(3)], tuple(s + 1 for s in x.shape)
        return pairs, tests, small, max(abs(x[k]) for k in range(n)), math.prod(v for v in x), i

    agrees(folds, (X, 3), (X, 0))


@dataclass
class Body:
    pos: float
    vel: float = 0.5
    trail: np.ndarray = field(default_factory=lambda: np.zeros(2))

    @property
    def speed(self):
        return abs(self.vel)

    @speed.setter
    def speed(self, value):
        self.vel = math.copysign(value, self.vel)

    @classmethod
    def resting(cls):
        return cls(0, 0)

    def drift(self, dt):
        self.pos += dt * self.vel
        self.trail[0] = self.pos


@dataclass
class Pair:
    left: Body
    right: Body


@dataclass(frozen=True, slots=True)
class Vector:
    x: float
    y: float
    scale: InitVar[float] = 1.0
    norm: float = field(init=False)

    def __post_init__(self, scale):
        object.__setattr__(self, "norm", scale * math.hypot(self.x, self.y))

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)

    def __rmul__(self, factor):
        return Vector(factor * self.x, factor * self.y)


class Point(NamedTuple):
    x: float
    y: float = 1.0

    def swapped(self):
        return Point(y=self.x, x=self.y)


def test_fields_widen_wherever_they_are_assigned():
    def build(x, flag):
        body = Body.resting()
        other = Body(x[0], trail=x[::2])
        chosen = body if flag else other
        chosen.speed += 1.5
        chosen.drift(0.1)
        return body, other.pos, dataclasses.replace(chosen, vel=2.0)

    agrees(build, (X, True), (X, False), exact_types=False)


def test_fields_are_written_back():
    def step(pair, x):
        pair.left.drift(2.0)
        pair.left, pair.right = pair.right, pair.left
        pair.left.trail = x
        return pair.right

    first, second, x = Body(1), Body(2.0), X.copy()
    pair = Pair(first, second)
    assert run(step, pair, x) is first
    assert (pair.left is second, pair.right is first, second.trail is x) == (True, True, True)
    assert (first.pos, first.trail[0]) == (2.0, 2.0)


def test_an_instance_passed_twice_is_one_object():
    def chase(a, b):
        a.pos += 1.0
        return b.pos

    body = Body(1.0)
    agrees(chase, (body, body), (body, Body(1.0)))
    assert translated(chase, body, body).tied == set(range(6))
    assert not translated(lambda a, b: a.pos * b.pos, body, body).tied


def test_frozen_dataclasses_and_named_tuples():
    def walk(v, p):
        for _ in range(2):
            v += 0.5 * Vector(*p, scale=2.0)
            p = p.swapped()
        return v, p, Point(v.norm)

    agrees(walk, (Vector(1.0, 2.0), Point(3.0, 4.0)))
