"""Functions for the tests of PyTorch and JAX operators."""

import math
from dataclasses import dataclass

import numpy as np

import retrograd as rg


def diffuse(u, nu, steps=3):
    """Smooths `u`, which it overwrites."""
    v = np.zeros_like(u)
    for _ in range(steps):
        for i in rg.prange(1, len(u) - 1):
            v[i] = u[i] + nu * math.tanh(u[i - 1] - 2 * u[i] + u[i + 1])
        u, v = v, u
    return u


def diffuse_with(library, u, nu, steps=3):
    """The same in the library's own operations."""
    ends = [u[:1] * 0, u[-1:] * 0], [u[:1], u[-1:]]
    for step in range(steps):
        first, last = ends[step % 2]
        inner = u[1:-1] + nu * library.tanh(u[:-2] - 2 * u[1:-1] + u[2:])
        u = library.concatenate([first, inner, last])
    return u


def gather(x, where):
    return {"picked": x[where] ** 2, "total": np.sum(x**3), "best": np.argmax(x)}


def positives(x):
    return x[x > 0] ** 2


@dataclass
class Spring:
    stiffness: object
    rest: float = 1.0


def spring_energy(spring, lengths):
    return 0.5 * spring.stiffness * np.sum((lengths - spring.rest) ** 2)
