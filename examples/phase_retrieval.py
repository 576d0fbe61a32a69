"""Recovers the phase of a specimen from the intensities of its diffraction patterns.

A small beam is scanned across the specimen, and a detector records only the brightness of each
far-field pattern. Since the lit patches overlap, one complex image explains them all. L-BFGS finds
it with `rg.value_and_grad`, whose gradient by a complex array is `dL/dx + i dL/dy`.

    python phase_retrieval.py [--size N] [--steps N] [--out PNG]
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy import optimize

import retrograd as rg

BEAM, STRIDE, PHOTONS = 24, 4, 1e4  # pixels across, pixels between positions, photons in a pixel


def specimen(size):
    """Nearly transparent: a spiral and a ring, which only delay the light."""
    y, x = np.mgrid[-1 : 1 : size * 1j, -1 : 1 : size * 1j]
    radius, angle = np.hypot(x, y), np.arctan2(y, x)
    spiral = np.cos(3 * angle + 14 * radius) * np.exp(-6 * radius**2) * np.tanh(8 * radius)
    return np.exp(1j * (spiral + 0.8 * np.exp(-(((radius - 0.6) / 0.05) ** 2))))


def beam():
    """Out of focus, so that it spreads over the detector."""
    offsets = np.arange(BEAM) - (BEAM - 1) / 2
    squares = offsets[:, None] ** 2 + offsets**2
    return np.exp(-squares / (BEAM**2 / 8) + 0.06j * squares)


def pattern(image, probe, top, left):
    lit = probe * image[top : top + BEAM, left : left + BEAM]
    return np.abs(np.fft.fft2(lit, norm="ortho")) ** 2


def misfit(image, probe, positions, measured):
    """In amplitudes, where the noise of counting is nearly even."""
    total = 0.0
    for k in rg.prange(len(positions)):
        expected = pattern(image, probe, positions[k, 0], positions[k, 1])
        total += np.sum((np.sqrt(expected + 1 / PHOTONS) - np.sqrt(measured[k] + 1 / PHOTONS)) ** 2)
    return total


def retrieve(size, probe, positions, measured, steps):
    evaluate = rg.value_and_grad(misfit)

    def objective(parts):
        value, gradient = evaluate(
            parts.view(complex).reshape(size, size), probe, positions, measured
        )
        return value, gradient.ravel().view(float)

    start = np.ones(size * size, complex).view(float)
    found = optimize.minimize(
        objective, start, jac=True, method="L-BFGS-B", options={"maxiter": steps}
    )
    return found.x.view(complex).reshape(size, size)


def draw(path, truth, measured, found):
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    phase = {"cmap": "twilight_shifted", "vmin": -1.2, "vmax": 1.2}
    brightness = np.log1p(PHOTONS * np.fft.fftshift(measured[len(measured) // 2]))
    panels = (
        ("The specimen's phase", np.angle(truth), phase),
        (f"One of {len(measured)} patterns", brightness, {"cmap": "inferno"}),
        ("The phase retrieved", np.angle(found), phase),
    )
    for axes, (title, picture, style) in zip(figure.subplots(1, 3), panels, strict=True):
        axes.imshow(picture, **style)
        axes.set(title=title, xticks=[], yticks=[])
    figure.savefig(path, dpi=110)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", type=int, default=96)
    parser.add_argument("--steps", type=int, default=150)
    parser.add_argument("--out", type=Path, default=Path("phase_retrieval.png"))
    flags = parser.parse_args(argv)

    rng, truth, probe = np.random.default_rng(0), specimen(flags.size), beam()
    grid = np.mgrid[: flags.size - BEAM + 1 : STRIDE, : flags.size - BEAM + 1 : STRIDE]
    positions = grid.reshape(2, -1).T + rng.integers(-1, 2, (grid[0].size, 2))
    positions = np.clip(positions, 0, flags.size - BEAM)
    measured = rng.poisson([PHOTONS * pattern(truth, probe, *at) for at in positions]) / PHOTONS

    found = retrieve(flags.size, probe, positions, measured, flags.steps)
    lit = np.s_[BEAM // 4 : -BEAM // 4, BEAM // 4 : -BEAM // 4]
    found *= np.sign(np.vdot(found[lit], truth[lit]))  # no pattern shows a common phase
    error = np.sqrt(np.mean(np.angle(found[lit] / truth[lit]) ** 2))
    print(f"The phase is off by {error:.3f} radians, as a root mean square.")
    draw(flags.out, truth, measured, found)
    return error


if __name__ == "__main__":
    main()
