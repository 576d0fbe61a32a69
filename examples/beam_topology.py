"""Finds the stiffest beam that a given amount of material can make.

The beam is a grid of finite elements, each with a density. The code that gives its compliance is
ordinary SciPy: filter, assemble, `spsolve`. `rg.value_and_grad` supplies the sensitivities that
such programs otherwise derive by hand, and the method of optimality criteria moves the material.

    python beam_topology.py [--height N] [--steps N] [--out PNG]
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy import optimize, sparse, spatial
from scipy.sparse.linalg import spsolve

import retrograd as rg

VOLUME, POISSON, VOID, LARGEST_MOVE = 0.4, 0.3, 1e-9, 0.2


def element_stiffness():
    """Of a unit square in plane stress, by Gauss's rule."""
    material = np.array([[1, POISSON, 0], [POISSON, 1, 0], [0, 0, (1 - POISSON) / 2]])
    sx, sy = np.array([[-1, 1, 1, -1], [-1, -1, 1, 1]])
    total = np.zeros((8, 8))
    for x, y in zip(sx / 3**0.5, sy / 3**0.5, strict=True):
        strain = np.zeros((3, 8))
        strain[0, ::2] = strain[2, 1::2] = sx * (1 + sy * y) / 2
        strain[1, 1::2] = strain[2, ::2] = sy * (1 + sx * x) / 2
        total += strain.T @ material @ strain / 4
    return total / (1 - POISSON**2)


@dataclass
class Beam:
    """The right half of a beam that rests on its ends, and is pressed at its middle."""

    freedoms: np.ndarray  # eight for each element
    free: np.ndarray
    load: np.ndarray
    stiffness: np.ndarray
    blur: sparse.csr_array  # which sets the size of the thinnest strut

    @staticmethod
    def of(height, width):
        nodes = np.arange((height + 1) * (width + 1)).reshape(height + 1, width + 1)
        corners = np.stack([nodes[:-1, :-1], nodes[:-1, 1:], nodes[1:, 1:], nodes[1:, :-1]], -1)
        load = np.zeros(2 * nodes.size)
        load[2 * nodes[-1, 0] + 1] = -1
        free = np.setdiff1d(np.arange(len(load)), [*2 * nodes[:, 0], 2 * nodes[0, -1] + 1])
        centres, radius = (
            spatial.KDTree(np.argwhere(np.ones((height, width)))),
            max(height / 16, 1.5),
        )
        near = centres.sparse_distance_matrix(centres, radius, output_type="ndarray")
        weights = sparse.csr_array((radius - near["v"], (near["i"], near["j"])))
        blur = sparse.diags_array(1 / weights.sum(1)) @ weights
        return Beam(
            (2 * corners[..., None] + [0, 1]).reshape(-1, 8),
            free,
            load,
            element_stiffness(),
            blur.tocsr(),
        )


def compliance(design, beam):
    """The work of the load. The cube makes half-dense material a poor bargain."""
    density = beam.blur @ design
    rows, columns, values = [], [], []
    for element, own in enumerate(beam.freedoms):
        modulus = VOID + density[element] ** 3
        for i in range(8):
            for j in range(8):
                rows.append(own[i])
                columns.append(own[j])
                values.append(modulus * beam.stiffness[i, j])
    matrix = sparse.coo_array((values, (rows, columns))).tocsc()
    load = beam.load[beam.free]
    return load @ spsolve(matrix[beam.free][:, beam.free], load)


def improved(design, gradient, beam):
    """Material goes where it pays most, at the price that uses up the volume."""
    cost = beam.blur.sum(0)

    def at(log_price):
        wanted = design * np.sqrt(np.maximum(-gradient, 0) / (np.exp(log_price) * cost))
        return np.clip(np.clip(wanted, design - LARGEST_MOVE, design + LARGEST_MOVE), 0, 1)

    return at(optimize.brentq(lambda price: np.mean(cost * at(price)) - VOLUME, -40, 40))


def draw(path, density, history):
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    above, below = figure.subplots(2, height_ratios=(1, 1))
    above.imshow(
        np.hstack([density[:, ::-1], density]), cmap="gray_r", origin="lower", vmin=0, vmax=1
    )
    above.set_axis_off()
    below.semilogy(history)
    below.set(xlabel="Step", ylabel="Compliance")
    figure.savefig(path, dpi=110)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--height", type=int, default=40)
    parser.add_argument("--steps", type=int, default=80)
    parser.add_argument("--out", type=Path, default=Path("beam_topology.png"))
    flags = parser.parse_args(argv)

    beam, evaluate = Beam.of(flags.height, 3 * flags.height), rg.value_and_grad(compliance)
    design, history = np.full(len(beam.freedoms), VOLUME), []
    for _ in range(flags.steps):
        value, gradient = evaluate(design, beam)
        history.append(value)
        design = improved(design, gradient, beam)
    print(f"The compliance fell from {history[0]:.0f} to {history[-1]:.0f}.")
    draw(flags.out, (beam.blur @ design).reshape(flags.height, -1), history)
    return history


if __name__ == "__main__":
    main()
