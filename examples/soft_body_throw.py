"""Finds the throw that bounces a soft block off the floor and onto a target.

The block is a neo-Hookean solid in the moving-least-squares material point method (Hu et al.,
2018). Its gradient runs back through every step, the bounce included.

    python soft_body_throw.py [--cells N] [--iterations N] [--out GIF]
"""

import argparse
import math
from pathlib import Path

import numpy as np
from matplotlib.animation import PillowWriter
from matplotlib.figure import Figure
from matplotlib.patches import Circle
from scipy import optimize

import retrograd as rg

START, TARGET, SIDE = np.array([0.22, 0.5]), np.array([0.76, 0.36]), 0.14
FIRST_THROW = np.array([0.2, 0.0, 0.0])  # velocity and spin
MU, LAMBDA, GRAVITY = 3.0, 3.0, 3.0  # for unit density
DURATION, FRAMES, MARGIN = 0.9, 36, 0.1  # the walls stand at MARGIN from the grid's edges


def stencil(position, cells):
    """The corner of a particle's 3 x 3 grid nodes, its offset from there, and their weights."""
    corner = (position * cells - 0.5).astype(np.int64)
    f = position * cells - corner
    return corner, f, (0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2)


def step(x, v, C, F, cells, dt):
    """Advances the positions, velocities, velocity gradients and deformations in place."""
    momentum, mass = np.zeros((cells + 1, cells + 1, 2)), np.zeros((cells + 1, cells + 1))
    for p in range(len(x)):
        F[p] += dt * C[p] @ F[p]
        volume = F[p, 0, 0] * F[p, 1, 1] - F[p, 0, 1] * F[p, 1, 0]
        stress = MU * F[p] @ F[p].T + (LAMBDA * math.log(volume) - MU) * np.eye(2)
        affine = C[p] - 4 * dt * cells**2 * stress
        (row, column), f, w = stencil(x[p], cells)
        for i in range(3):
            for j in range(3):
                weight, offset = w[i][0] * w[j][1], (np.array([i, j]) - f) / cells
                momentum[row + i, column + j] += weight * (v[p] + affine @ offset)
                mass[row + i, column + j] += weight

    velocity = np.zeros_like(momentum)
    for i in range(cells + 1):
        for j in range(cells + 1):
            if mass[i, j] > 1e-9:
                u = momentum[i, j] / mass[i, j]
                velocity[i, j, 0] = within_walls(u[0], i / cells)
                velocity[i, j, 1] = within_walls(u[1] - dt * GRAVITY, j / cells)

    for p in range(len(x)):
        (row, column), f, w = stencil(x[p], cells)
        v[p], C[p] = 0.0, 0.0
        for i in range(3):
            for j in range(3):
                share = w[i][0] * w[j][1] * velocity[row + i, column + j]
                v[p] += share
                C[p] += 4 * cells * np.outer(share, np.array([i, j]) - f)
        x[p] += dt * v[p]


def within_walls(speed, place):
    if place <= MARGIN:
        return max(speed, 0.0)
    return min(speed, 0.0) if place >= 1 - MARGIN else speed


def film(throw, block, cells):
    """Where every particle is in each frame."""
    x, v = START + block, np.empty_like(block)
    v[:, 0] = throw[0] - throw[2] * block[:, 1]
    v[:, 1] = throw[1] + throw[2] * block[:, 0]
    C, F = np.zeros((len(x), 2, 2)), np.zeros((len(x), 2, 2)) + np.eye(2)
    steps = math.ceil(DURATION / FRAMES * cells * 3 * math.sqrt(LAMBDA + 2 * MU))
    frames = np.empty((FRAMES, len(x), 2))
    for frame in range(FRAMES):
        for _ in range(steps):
            step(x, v, C, F, cells, DURATION / FRAMES / steps)
        frames[frame] = x
    return frames


def squared_miss(throw, block, cells):
    frames = film(throw, block, cells)
    return np.sum((frames[-1].mean(axis=0) - TARGET) ** 2), frames


def animate(path, block, films):
    figure = Figure(figsize=(6.4, 2.8), layout="constrained")
    clouds = []
    for axes, (title, frames) in zip(figure.subplots(1, 2), films.items(), strict=True):
        axes.set(title=title, xticks=[], yticks=[], aspect=1)
        axes.set(xlim=(MARGIN, 1 - MARGIN), ylim=(MARGIN, 0.7))
        axes.add_patch(Circle(TARGET, 0.75 * SIDE, fill=False, color="crimson", linewidth=2))
        axes.plot(*frames.mean(axis=1).T, ":", color="grey")
        clouds.append(axes.scatter(*frames[0].T, s=2500 / len(block), c=block.sum(axis=1)))
    writer = PillowWriter(fps=20)
    with writer.saving(figure, path, dpi=80):
        for frame in [*range(FRAMES), *[-1] * 12]:
            for cloud, frames in zip(clouds, films.values(), strict=True):
                cloud.set_offsets(frames[frame])
            writer.grab_frame()
            figure.set_layout_engine("none")


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cells", type=int, default=50, help="grid cells across")
    parser.add_argument("--iterations", type=int, default=12)
    parser.add_argument("--out", type=Path, default=Path("soft_body_throw.gif"))
    flags = parser.parse_args(argv)
    if flags.cells < 20 or flags.iterations < 1:
        parser.error("--cells must be at least 20, and --iterations at least 1")

    across = np.linspace(-SIDE / 2, SIDE / 2, round(2 * SIDE * flags.cells))
    block = np.stack(np.meshgrid(across, across), axis=-1).reshape(-1, 2)
    value_and_grad = rg.value_and_grad(squared_miss, has_aux=True)
    tried = []

    def objective(throw):
        (value, frames), gradient = value_and_grad(throw, block, flags.cells)
        tried.append((math.sqrt(value), frames))
        return value, gradient

    optimize.minimize(
        objective,
        FIRST_THROW,
        jac=True,
        method="L-BFGS-B",
        bounds=[(-1, 1), (-1, 0.3), (-5, 5)],  # gentle enough for the time step
        options={"maxiter": flags.iterations},
    )
    first, best = tried[0], min(tried, key=lambda each: each[0])
    animate(flags.out, block, {"First throw": first[1], "Optimised": best[1]})
    print(f"The miss fell from {first[0]:.3f} to {best[0]:.1e}. Wrote {flags.out}")
    return first[0], best[0]


if __name__ == "__main__":
    main()
