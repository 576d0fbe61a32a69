"""What the interpreted tier costs.

mixed   the six workloads with a statement that does not compile, over their compiled gradients
scalar  wholly interpreted gradients of scalar loops, over CPython's values
arrays  wholly interpreted gradients of whole-array code, over autograd's
"""

import argparse
import ast
import importlib
import inspect
import math
import os
import tempfile
import types
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import workloads
from timing import medians

import retrograd as rg

OBSTACLE = "stamp = datetime.date.fromisoformat('2024-03-01').strftime('%d %B')"
TIME_STEPPERS = "wave", "nbody", "cloth", "mpm"


def obstructed(name, is_in_loop, folder):
    """The workload, with the obstacle at its start, or at that of its time loop."""
    function = ast.parse(inspect.getsource(getattr(workloads, name))).body[0]
    loops = [each for each in function.body if isinstance(each, ast.For)]
    block = max(loops, key=lambda each: each.end_lineno - each.lineno) if is_in_loop else function
    block.body.insert(0, ast.parse(OBSTACLE).body[0])
    file = Path(folder, f"{name}_{is_in_loop}.py")
    file.write_text(f"import datetime\n{ast.unparse(function)}\n")
    exec(compile(file.read_text(), file, "exec"), scope := dict(vars(workloads)))
    return scope[name]


def ratio(ours, theirs, rounds=9):
    first, second = medians(ours, theirs, rounds=rounds)
    return f"{1e3 * first:7.1f} ms / {1e3 * second:7.2f} ms = {first / second:5.2f}"


def require_equal(ours, theirs):
    for got, want in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(got, want, rtol=0, atol=1e-8 * np.abs(want).max())


def mixed(names):
    with tempfile.TemporaryDirectory() as folder:
        for name in names or workloads.WRT:
            args, wrt = getattr(workloads, f"{name}_inputs")("full"), workloads.WRT[name]
            compiled = partial(rg.grad(getattr(workloads, name), wrt), *args)
            for is_in_loop in (False, True)[: 1 + (name in TIME_STEPPERS)]:
                ours = partial(rg.grad(obstructed(name, is_in_loop, folder), wrt), *args)
                require_equal(ours(), compiled())
                where = "in the loop" if is_in_loop else "outside"
                print(f"{name:8}{where:12}", ratio(ours, compiled), flush=True)


def pendulum(angle, damping):
    speed, dt = 0.0, 1e-3
    for _ in range(20_000):
        speed += dt * (-9.81 * math.sin(angle) - damping * speed)
        angle += dt * speed
    return angle


def lorenz(x, rho):
    y, z, dt = 1.0, 1.0, 1e-4
    for _ in range(20_000):
        x, y, z = x + dt * 10 * (y - x), y + dt * (x * (rho - z) - y), z + dt * (x * y - 8 / 3 * z)
    return x


def reservoir(capacity, rate):
    def outflow(level):
        return rate * max(level - capacity, 0.0)

    level, total = 0.0, 0.0
    for rain in [1.0, 0.0, 0.0, 3.0] * 5000:
        flow = outflow(level) if level > 0.5 else 0.0
        level = level + rain - flow
        total += flow**2
    return total


def scalar(names):
    os.environ["RETROGRAD_DISABLE_JIT"] = "1"
    cases = {pendulum: (1.0, 0.1), lorenz: (1.0, 28.0), reservoir: (2.0, 0.3)}
    cases = {f.__name__: (f, args, (0, 1)) for f, args in cases.items()}
    for name, wrt in workloads.WRT.items():
        cases[name] = getattr(workloads, name), getattr(workloads, f"{name}_inputs")("tiny"), wrt
    for name in names or cases:
        f, args, wrt = cases[name]
        print(
            f"{name:10}", ratio(partial(rg.grad(f, wrt), *args), partial(f, *args), 5), flush=True
        )


def network(weights, x):
    for layer in weights:
        x = np.tanh(np.dot(x, layer))
    return np.mean(x**2)


def diffusion(u, rate):
    for _ in range(50):
        around = np.roll(u, 1, 0) + np.roll(u, -1, 0) + np.roll(u, 1, 1) + np.roll(u, -1, 1)
        u = u + rate * (around - 4 * u) + 0.01 * u * (1 - u**2)
    return np.sum(u**2)


def pairs(x, softening):
    apart = x[:, None, :] - x[None, :, :]
    return np.sum(1 / np.sqrt(np.sum(apart**2, axis=-1) + softening))


def upwind(u, rate):
    for _ in range(200):
        flux = 0.5 * u**2
        u = np.concatenate([u[:1], u[1:] - rate * (flux[1:] - flux[:-1])])
    return np.sum(np.maximum(u, 0.7))


def kalman(a, readings):
    x, p, total = np.zeros(len(a)), np.eye(len(a)), 0.0
    for y in readings:
        x, p = np.dot(a, x), np.dot(np.dot(a, p), a.T) + 0.1 * np.eye(len(a))
        gain = np.linalg.solve(p + np.eye(len(a)), p).T
        total = total + np.sum((y - x) ** 2)
        x, p = x + np.dot(gain, y - x), p - np.dot(gain, p)
    return total


def arrays(names):
    os.environ["RETROGRAD_DISABLE_JIT"] = "1"
    autograd, draw = importlib.import_module("autograd"), np.random.default_rng(0).random
    theirs = {"np": importlib.import_module("autograd.numpy")}
    cases = {
        network: (draw((4, 128, 128)) / 64, draw((256, 128))),
        diffusion: (draw((128, 128)), 0.2),
        pairs: (draw((300, 3)), 0.1),
        upwind: (0.5 + draw(200) / 2, 0.3),
        kalman: (draw((4, 4)) / 3, draw((100, 4))),
    }
    for f, args in cases.items():
        if not names or f.__name__ in names:
            ours = partial(rg.grad(f), *args)
            peer = partial(autograd.grad(types.FunctionType(f.__code__, theirs)), *args)
            require_equal([ours()], [peer()])
            print(f"{f.__name__:10}", ratio(ours, peer), flush=True)


def main():
    parts = {each.__name__: each for each in (mixed, scalar, arrays)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("part", choices=parts, nargs="?", help="all, if none is named")
    parser.add_argument("names", nargs="*")
    flags = parser.parse_args()
    warnings.simplefilter("ignore", rg.InterpretedWarning)
    for part in [flags.part] if flags.part else parts:
        print(f"{part}:")
        parts[part](flags.names)


if __name__ == "__main__":
    main()
