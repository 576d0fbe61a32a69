"""Trains a PyTorch network to hit targets in hilly country, in any wind.

It is never shown a good shot. Its only teacher is the gradient of each miss, through a simulator
that steps until the ball meets the ground.

    python learn_to_aim.py [--steps N] [--out PNG]
"""

import argparse
import math
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure

import retrograd as rg

GRAVITY, DRAG, DT = np.array([0.0, -9.81]), 0.02, 0.02
NEAREST, FARTHEST, STRONGEST_WIND = 8.0, 32.0, 5.0


def ground(x):
    return 1.5 * np.sin(x / 5) ** 2 + 0.05 * x


def advance(position, velocity, wind):
    through_air = velocity - np.array([wind, 0.0])
    velocity += DT * (GRAVITY - DRAG * np.linalg.norm(through_air) * through_air)
    position += DT * velocity


def landings(launches, winds):
    """Where each ball comes down."""
    found = np.empty_like(winds)
    for ball in rg.prange(len(winds)):
        position, velocity = np.array([0.0, 1.0]), launches[ball].copy()
        x, height, x_before, height_before = 0.0, 1.0, 0.0, 1.0
        while height > 0:
            x_before, height_before = x, height
            advance(position, velocity, winds[ball])
            x, height = position[0], position[1] - ground(position[0])
        found[ball] = x + (x_before - x) * height / (height - height_before)
    return found


class Gunner(torch.nn.Module):
    def __init__(self):
        super().__init__()
        linear, tanh = torch.nn.Linear, torch.nn.Tanh
        self.layers = torch.nn.Sequential(
            linear(2, 32), tanh(), linear(32, 32), tanh(), linear(32, 2)
        )

    def forward(self, targets, winds):
        """The launch velocities."""
        seen = torch.stack([(targets - 20) / 10, winds / STRONGEST_WIND], dim=1)
        return 12 + 4 * self.layers(seen)


def train(gunner, steps):
    """The root-mean-square miss of each batch."""
    simulate = rg.interop.torch.wrap(landings)
    optimiser = torch.optim.Adam(gunner.parameters(), lr=0.01)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    misses = []
    for _ in range(steps):
        targets = torch.empty(128).uniform_(NEAREST, FARTHEST)
        winds = torch.empty(128).uniform_(-STRONGEST_WIND, STRONGEST_WIND)
        loss = (simulate(gunner(targets, winds), winds) - targets).square().mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        misses.append(math.sqrt(loss.item()))
    return misses


def flight(velocity, wind):
    """One path, from the same physics run as plain Python."""
    position, path = np.array([0.0, 1.0]), []
    while position[1] > ground(position[0]):
        path.append(position.copy())
        advance(position, velocity, wind)
    return np.array([*path, position])


def draw(path, gunner, misses):
    figure = Figure(figsize=(9, 3), layout="constrained")
    scene, curve = figure.subplots(1, 2, width_ratios=(2, 1))
    targets = torch.linspace(NEAREST + 2, FARTHEST - 2, 4)
    for wind, colour, label in (-4.0, "tab:blue", "headwind"), (4.0, "tab:orange", "tailwind"):
        for launch in gunner(targets, torch.full((4,), wind)).detach().numpy():
            (line,) = scene.plot(*flight(launch, wind).T, color=colour, linewidth=1)
        line.set_label(label)
    x = np.linspace(0, FARTHEST + 1, 200)
    scene.fill_between(x, -1, ground(x), color="darkseagreen")
    scene.plot(targets, ground(targets.numpy()), "x", color="crimson", ms=9, mew=2, label="target")
    scene.set(title="Shots after training", xlabel="m", xlim=(0, x[-1]), ylim=(-1, None))
    scene.legend(loc="upper right")
    curve.semilogy(misses)
    curve.set(title="Typical miss (m)", xlabel="training step", ylim=(0.05, 20))
    curve.grid(alpha=0.3)
    figure.savefig(path, dpi=90)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=500)
    parser.add_argument("--out", type=Path, default=Path("learn_to_aim.png"))
    flags = parser.parse_args(argv)
    if flags.steps < 1:
        parser.error("--steps must be at least 1")

    torch.manual_seed(0)
    torch.set_num_threads(1)  # the network is tiny, so the cores go to the simulator
    gunner = Gunner()
    misses = train(gunner, flags.steps)
    draw(flags.out, gunner, misses)
    print(f"The typical miss fell from {misses[0]:.1f} m to {misses[-1]:.2f} m. Wrote {flags.out}")
    return misses


if __name__ == "__main__":
    main()
