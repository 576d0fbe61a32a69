"""Times calls of trivial compiled functions, beside Numba's and JAX's."""

import time
import timeit
from dataclasses import dataclass
from functools import partial

import jax
import numba
import numpy as np

import retrograd as rg

CALLS = 5_000
ROUNDS = 10


def add(a, b):
    return a + b


def first(x):
    return x[0]


def total(x):
    s = 0.0
    for i in range(len(x)):
        s += x[i]
    return s


def axpy(out, x, y):
    out[0] = 2.0 * x[0] + y[0]


def square(a):
    return a * a


def product(x):
    return x[0] * x[1]


@dataclass
class Spring:
    stiffness: float
    rest: np.ndarray


def scaled(x, by=2.0):
    return by * x[0]


def stretch(spring):
    return spring.stiffness * spring.rest[0]


def keyed(items):
    return items["k"] * items["pair"][0][0] * items["pair"][1]


def nanoseconds(*contenders):
    """The best time of each (function, arguments), taking turns."""
    timers = []
    for function, args in contenders:
        names = {f"a{k}": arg for k, arg in enumerate(args)}
        call = f"f({', '.join(names)})"
        timers.append(timeit.Timer(call, timer=time.thread_time, globals={"f": function, **names}))
    rounds = [[timer.timeit(CALLS) for timer in timers] for _ in range(ROUNDS)]
    return np.min(rounds, axis=0) * 1e9 / CALLS


def show(name, peer, ours, theirs):
    print(f"{name:25} retrograd {ours:6.0f} ns   {peer:5} {theirs:6.0f} ns   {ours / theirs:.2f}x")


def main():
    jax.config.update("jax_enable_x64", True)
    x, y, out = np.ones(4), np.ones(4), np.ones(4)
    for f, args in ((add, (1.0, 2.0)), (first, (x,)), (total, (x,)), (axpy, (out, x, y))):
        show(f.__name__, "Numba", *nanoseconds((rg.jit(f), args), (numba.njit(f), args)))
    for f, arg in ((square, 3.0), (product, x)):
        for name in ("grad", "value_and_grad"):
            ours = getattr(rg, name)(f), (arg,)
            theirs = jax.jit(getattr(jax, name)(f)), (jax.numpy.asarray(arg),)
            show(f"{name} of {f.__name__}", "JAX", *nanoseconds(ours, theirs))
    for name, f, arg, named in (
        ("a default", scaled, x, {}),
        ("a keyword", scaled, x, {"by": 3.0}),
        ("a dataclass", stretch, Spring(2.0, x), {}),
        ("a tuple in a dict", keyed, {"k": 2.0, "pair": (x, 3.0)}, {}),
    ):
        times = nanoseconds(*((partial(each(f), **named), (arg,)) for each in (rg.jit, rg.grad)))
        print(f"{name:25} jit {times[0]:6.0f} ns   grad {times[1]:6.0f} ns")


if __name__ == "__main__":
    main()
