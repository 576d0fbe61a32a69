"""Recovers the places, sizes and colours of blended spheres from two pictures of them.

Each ray is sphere-traced by a `while` loop of its own length. The normal is `rg.grad` of the
distance field, so the fit differentiates through a gradient.

    python inverse_rendering.py [--pixels N] [--iterations N] [--out PNG]
"""

import argparse
import math
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy import optimize

import retrograd as rg

TRUTH = np.array(  # centre, radius, colour
    [
        [0.0, -0.35, 0.0, 0.5, 0.95, 0.75, 0.2],
        [0.05, 0.4, 0.0, 0.32, 0.9, 0.25, 0.2],
        [-0.62, -0.05, 0.2, 0.22, 0.2, 0.5, 0.95],
        [0.6, -0.3, -0.35, 0.25, 0.25, 0.8, 0.4],
    ]
)
VIEWS = np.radians([0.0, 70.0])
LIGHT = np.array([0.1, 0.7, -0.7])
SHARPNESS, BLUR, CAMERA_DISTANCE = 14.0, 0.015, 4.0


def nearness(point, sphere):
    return math.exp(-SHARPNESS * (np.linalg.norm(point - sphere[:3]) - sphere[3]))


def distance(point, spheres):
    """To a smooth union of the spheres."""
    return -math.log(sum(nearness(point, sphere) for sphere in spheres)) / SHARPNESS


def trace(eye, direction, spheres):
    """The colour where a ray hits. A near miss fades out, which gives outlines a slope."""
    depth, steps = CAMERA_DISTANCE - 1.5, 0
    closest, closest_depth = math.inf, depth
    while closest > 1e-3 and depth < CAMERA_DISTANCE + 1.5 and steps < 50:
        gap = distance(eye + depth * direction, spheres)
        if gap < closest:
            closest, closest_depth = gap, depth
        depth, steps = depth + gap, steps + 1
    point = eye + closest_depth * direction
    normal = rg.grad(distance)(point, spheres)
    paint, total = np.zeros(3), 0.0
    for sphere in spheres:
        weight = nearness(point, sphere)
        paint += weight * sphere[4:7]
        total += weight
    brightness = 0.6 + 0.4 * (normal @ LIGHT) / np.linalg.norm(normal)
    return paint / total * brightness * math.exp(-((closest / BLUR) ** 2) / 2)


def render(spheres, pixels):
    pictures = np.empty((len(VIEWS), pixels, pixels, 3))
    for view, angle in enumerate(VIEWS):
        ahead = np.array([-math.sin(angle), 0.0, math.cos(angle)])
        right, up = np.array([ahead[2], 0.0, -ahead[0]]), np.array([0.0, 1.0, 0.0])
        for i in rg.prange(pixels):
            for j in range(pixels):
                ray = (
                    1.9 * ahead
                    + ((j + 0.5) / pixels - 0.5) * right
                    + (0.5 - (i + 0.5) / pixels) * up
                )
                eye = -CAMERA_DISTANCE * ahead
                pictures[view, i, j] = trace(eye, ray / np.linalg.norm(ray), spheres)
    return pictures


def mismatch(parameters, photographs):
    pictures = render(parameters.reshape(-1, 7), photographs.shape[1])
    return np.sum((pictures - photographs) ** 2)


def first_guess():
    """Grey spheres of one size, in a cross."""
    cross = [[0, -0.4, 0], [0, 0.4, 0], [-0.4, 0, 0], [0.4, 0, 0]]
    return np.hstack([cross, np.full((4, 1), 0.3), np.full((4, 3), 0.5)])


def draw(path, scenes, pixels):
    figure = Figure(figsize=(6.6, 4.6), layout="constrained")
    columns, compiled = figure.subplots(len(VIEWS), len(scenes)).T, rg.jit(render)
    for column, (title, spheres) in zip(columns, scenes.items(), strict=True):
        column[0].set_title(title)
        for axes, picture in zip(column, compiled(spheres, pixels), strict=True):
            axes.imshow(picture.clip(0, 1))
            axes.set_axis_off()
    figure.savefig(path, dpi=90)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--pixels", type=int, default=48, help="across each photograph")
    parser.add_argument("--iterations", type=int, default=80)
    parser.add_argument("--out", type=Path, default=Path("inverse_rendering.png"))
    flags = parser.parse_args(argv)
    if flags.pixels < 8 or flags.iterations < 1:
        parser.error("--pixels must be at least 8, and --iterations at least 1")

    photographs, guess = rg.jit(render)(TRUTH, flags.pixels), first_guess()
    value_and_grad = rg.value_and_grad(mismatch)
    found = optimize.minimize(
        value_and_grad,
        guess.ravel(),
        args=(photographs,),
        jac=True,
        method="L-BFGS-B",
        bounds=([(-0.8, 0.8)] * 3 + [(0.1, 0.6)] + [(0, 1)] * 3) * len(guess),
        options={"maxiter": flags.iterations},
    )
    spheres = found.x.reshape(guess.shape)
    draw(flags.out, {"First guess": guess, "Recovered": spheres, "Truth": TRUTH}, 4 * flags.pixels)
    fall = value_and_grad(guess.ravel(), photographs)[0] / found.fun
    print(f"The mismatch fell {fall:,.0f}-fold. Wrote {flags.out}")
    return fall


if __name__ == "__main__":
    main()
