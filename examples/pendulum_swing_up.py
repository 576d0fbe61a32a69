"""Swings a hanging chain of pendulums upright, by moving only the cart that it hangs from.

Every step solves the chain's equations of motion with `np.linalg.solve`. SciPy's least squares
gets the Jacobian of the final state by the cart's accelerations.

    python pendulum_swing_up.py [--links N] [--iterations N] [--out PNG]
"""

import argparse
import math
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from scipy import optimize

import retrograd as rg

GRAVITY, DURATION, PUSHES, STEPS_A_PUSH, FRICTION = 9.81, 2.4, 48, 10, 0.05


def accelerations(angles, speeds, push):
    """Of a chain of length 1, with equal masses at its joints. Angles are from straight down."""
    n = len(angles)
    inertia, torque = np.empty((n, n)), -FRICTION * speeds
    for i in range(n):
        torque[i] -= n * (n - i) * (GRAVITY * math.sin(angles[i]) + push * math.cos(angles[i]))
        for j in range(n):
            beyond = n - max(i, j)  # the masses that both links carry
            inertia[i, j] = beyond * math.cos(angles[i] - angles[j])
            torque[i] -= beyond * math.sin(angles[i] - angles[j]) * speeds[j] ** 2
    return np.linalg.solve(inertia, torque)


def rates(state, push):
    """The state has a row of places and one of speeds: the cart's, and then each link's."""
    found = np.empty_like(state)
    found[0], found[1, 0] = state[1], push
    found[1, 1:] = accelerations(state[0, 1:], state[1, 1:], push)
    return found


def simulate(pushes, links):
    """The state after each push, by the midpoint rule."""
    states, state = np.empty((len(pushes), 2, 1 + links)), np.zeros((2, 1 + links))
    dt = DURATION / len(pushes) / STEPS_A_PUSH
    for k, push in enumerate(pushes):
        for _ in range(STEPS_A_PUSH):
            state += dt * rates(state + dt / 2 * rates(state, push), push)
        states[k] = state
    return states


def shortfall(pushes, links):
    """From standing still and upright, back at the start."""
    places, speeds = simulate(pushes, links)[-1]
    return np.concatenate((places[:1], places[1:] - math.pi, 0.1 * speeds))


def swing_up(links, iterations):
    error, jacobian = rg.jit(shortfall), rg.jacobian(shortfall)
    pushes = 5 * np.sin(np.linspace(0, 4 * math.pi, PUSHES))
    for effort in (2e-2, 3e-3, 1e-4):  # gentle pushes first, which keep the chain from tumbling
        pushes = optimize.least_squares(
            lambda pushes, effort: np.concatenate((error(pushes, links), effort * pushes)),
            pushes,
            lambda pushes, effort: np.vstack((jacobian(pushes, links), effort * np.eye(PUSHES))),
            method="lm",
            x_scale=1.0,
            args=(effort,),
            max_nfev=iterations,
        ).x
    return pushes


def draw(path, pushes, states):
    figure = Figure(figsize=(8, 3.6), layout="constrained")
    scene, curve = figure.subplots(1, 2, width_ratios=(3, 2))
    for k, (cart, *angles) in enumerate(states[:, 0]):
        x = cart + np.cumsum([0, *np.sin(angles)]) / len(angles)
        y = -np.cumsum([0, *np.cos(angles)]) / len(angles)
        last, colour = k == len(states) - 1, colormaps["viridis"](1 - k / len(states))
        scene.plot(x, y, "o-", color="crimson" if last else colour, ms=3, lw=2.5 if last else 0.8)
    scene.axhline(0, color="grey", linewidth=0.8)
    scene.set(title="From hanging (yellow) to upright (red)", aspect=1, xlabel="m")
    curve.stairs(pushes, np.linspace(0, DURATION, len(pushes) + 1))
    curve.set(title="The cart's acceleration", xlabel="s", ylabel="m/s²")
    curve.grid(alpha=0.3)
    figure.savefig(path, dpi=90, bbox_inches="tight")


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--links", type=int, default=3)
    parser.add_argument("--iterations", type=int, default=400, help="in each of three rounds")
    parser.add_argument("--out", type=Path, default=Path("pendulum_swing_up.png"))
    flags = parser.parse_args(argv)
    if min(flags.links, flags.iterations) < 1:
        parser.error("--links and --iterations must be at least 1")

    pushes = swing_up(flags.links, flags.iterations)
    states = rg.jit(simulate)(pushes, flags.links)
    draw(flags.out, pushes, states)
    lean = np.degrees(np.abs(states[-1, 0, 1:] - math.pi).max())
    print(f"Every link ends within {lean:.2f} degrees of upright. Wrote {flags.out}")
    return states[-1]


if __name__ == "__main__":
    main()
