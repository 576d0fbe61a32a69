"""Shapes that are told beforehand are those that CPython gives."""

from dataclasses import dataclass

import numpy as np
import pytest

import retrograd as rg
from retrograd.interop.shapes import result_shapes


def halved(x, n):
    while len(x) > 2:
        x = x[::2]
    return x


def trimmed(x, n):
    for _ in range(n):
        x = x[1:]
    return x


def swapped(x, n):
    y = np.zeros_like(x)
    while x[0, 0] > 1e-3:
        y[:] = x / 2
        x, y = y, x
    return x


def counted(x, n):
    count = 0
    for i in range(len(x)):
        if i % n == 0:
            count += 1
    return np.zeros(count)


@dataclass
class Box:
    content: np.ndarray


def shrink(box, depth):
    box.content = box.content * 0.5
    if depth:
        shrink(box, depth - 1)


def boxed(x, n):
    shrink(box := Box(x.copy()), n)
    return np.zeros(len(x)) + box.content[0, 0]


def by_contents(x, n):
    return x[: int(x[0, 0])]


def by_branch(x, n):
    return x[1:] if x[0, 0] > 0 else x


def by_field(x, n):
    box = Box(x)
    while box.content[0, 0] < 3 and len(box.content) > 1:
        box.content = box.content[1:]
    return box.content


def shape_of(f, x, n):
    program = rg.jit(f).dispatcher.specialise((x, n), {})[0].races.program
    return result_shapes(program, [x.shape, n])[0]


@pytest.mark.parametrize(
    "f",
    [
        halved,
        trimmed,
        swapped,
        counted,
        boxed,
        lambda x, n: np.zeros((2 * n + 1, x.size)),
        lambda x, n: x.T[1:-1, None, ::n],
        lambda x, n: x.reshape(-1, 2).sum(axis=0),
        lambda x, n: np.concatenate((x, x[:n])),
        lambda x, n: x[:, :1] * x[0],
        lambda x, n: np.linalg.solve(x @ x.T + np.eye(len(x)), x),
        lambda x, n: np.linspace(0.0, x[0, 0], n),
        lambda x, n: rg.grad(lambda y: np.sum(y * y))(x[n:]),
    ],
)
def test_shapes_that_follow_from_shapes_and_integers(f):
    x = np.ones((9, 6))
    assert shape_of(f, x, 3) == f(x, 3).shape


@pytest.mark.parametrize("f", [by_contents, by_branch, by_field])
def test_an_extent_that_follows_from_contents_is_unknown(f):
    assert shape_of(f, np.ones((9, 6)), 3) == (None, 6)
