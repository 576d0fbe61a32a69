"""Fit a binary Lennard-Jones force field to a radial distribution, through the dynamics."""

import itertools
from collections import defaultdict

import numpy as np


class Simulation:
    def __init__(self, positions, velocities, species, box, params, cutoff=2.0, skin=0.3):
        self.x = positions.copy()
        self.v = velocities.copy()
        self.species = species
        self.box = box
        self.params = params
        self.cutoff, self.skin = cutoff, skin
        self.steps = 0
        self.pairs = None
        self.energies = []
        self.build_neighbours()
        self.f = self.forces()

    def separation(self, i, j):
        d = self.x[i] - self.x[j]
        return d - self.box * np.round(d / self.box)

    def build_neighbours(self):
        reach = self.cutoff + self.skin
        n = int(self.box // reach)
        cells = defaultdict(list)
        for i, r in enumerate(self.x):
            cells[tuple((r % self.box / self.box * n).astype(int))].append(i)
        self.pairs = []
        for (cx, cy), members in cells.items():
            for dx, dy in itertools.product((-1, 0, 1), repeat=2):
                for i in members:
                    for j in cells.get(((cx + dx) % n, (cy + dy) % n), []):
                        if i < j and np.linalg.norm(self.separation(i, j)) < reach:
                            self.pairs.append((i, j))
        self.x_built = self.x.copy()

    def forces(self):
        f = np.zeros_like(self.x)
        self.potential = 0.0
        for i, j in self.pairs:
            d = self.separation(i, j)
            r2 = d @ d
            if r2 >= self.cutoff**2:
                continue
            a, b = self.params[self.species[i]], self.params[self.species[j]]
            eps, sigma = np.sqrt(a["epsilon"] * b["epsilon"]), (a["sigma"] + b["sigma"]) / 2
            s6, taper = (sigma**2 / r2) ** 3, 1 - r2 / self.cutoff**2
            u = 4 * eps * (s6**2 - s6)
            self.potential += u * taper**3
            pull = (
                24 * eps * (2 * s6**2 - s6) / r2 * taper**3 + 6 * u * taper**2 / self.cutoff**2
            ) * d
            f[i] += pull
            f[j] -= pull
        return f

    def step(self, dt):
        self.v += 0.5 * dt * self.f
        self.x += dt * self.v
        if np.max(np.linalg.norm(self.x - self.x_built, axis=1)) > self.skin / 2:
            self.build_neighbours()
        self.f = self.forces()
        self.v += 0.5 * dt * self.f
        self.steps += 1
        self.energies.append(self.potential)

    def rdf(self, centres, width=0.1):
        r = np.array([np.linalg.norm(self.separation(i, j)) for i, j in self.pairs])
        return np.exp(-(((r[:, None] - centres) / width) ** 2)).sum(axis=0) / len(self.x)


def loss(params, positions, velocities, species, box, target):
    sim = Simulation(positions, velocities, species, box, params)
    frames = []
    while sim.steps < 40:
        sim.step(0.005)
        if sim.steps % 10 == 0:
            frames.append(sim.rdf(np.linspace(0.9, 1.5, len(target))))
    return (
        np.sum((np.mean(frames, axis=0) - target) ** 2)
        + (np.mean(sim.energies) / len(positions) + 0.5) ** 2
    )


def inputs():
    rng = np.random.default_rng(0)
    positions = 1.2 * (np.indices((8, 8)).reshape(2, -1).T + 0.5) + rng.normal(0, 0.03, (64, 2))
    species = ["Ar" if u < 0.7 else "Kr" for u in rng.random(64)]
    params = {"Ar": {"epsilon": 1.0, "sigma": 1.0}, "Kr": {"epsilon": 1.4, "sigma": 1.07}}
    return params, positions, rng.normal(0, 0.8, (64, 2)), species, 9.6, np.linspace(0.2, 0.8, 7)


# The same model with arrays only


def separation(x, box, i, j):
    d = x[i] - x[j]
    return d - box * np.round(d / box)


def neighbours(x, box, reach):
    n = int(box // reach)
    first, following = np.full((n, n), -1), np.empty(len(x), np.int64)
    cells = (x % box / box * n).astype(int)
    for i in range(len(x)):
        following[i] = first[cells[i, 0], cells[i, 1]]
        first[cells[i, 0], cells[i, 1]] = i
    pairs, count = np.empty((20 * len(x), 2), np.int64), 0
    for i in range(len(x)):
        for dx in range(-1, 2):
            for dy in range(-1, 2):
                j = first[(cells[i, 0] + dx) % n, (cells[i, 1] + dy) % n]
                while j >= 0:
                    if i < j and np.linalg.norm(separation(x, box, i, j)) < reach:
                        pairs[count] = i, j
                        count += 1
                    j = following[j]
    return pairs[:count]


def forces(x, pairs, species, box, params, cutoff):
    f, potential = np.zeros_like(x), 0.0
    for i, j in pairs:
        d = separation(x, box, i, j)
        r2 = d @ d
        if r2 >= cutoff**2:
            continue
        a, b = params[species[i]], params[species[j]]
        eps, sigma = np.sqrt(a[0] * b[0]), (a[1] + b[1]) / 2
        s6, taper = (sigma**2 / r2) ** 3, 1 - r2 / cutoff**2
        u = 4 * eps * (s6**2 - s6)
        potential += u * taper**3
        pull = (24 * eps * (2 * s6**2 - s6) / r2 * taper**3 + 6 * u * taper**2 / cutoff**2) * d
        f[i] += pull
        f[j] -= pull
    return f, potential


def array_loss(params, positions, velocities, species, box, target, cutoff=2.0, skin=0.3, dt=0.005):
    x, v, built = positions.copy(), velocities.copy(), positions.copy()
    pairs = neighbours(x, box, cutoff + skin)
    f, _ = forces(x, pairs, species, box, params, cutoff)
    centres, rdf, energy = np.linspace(0.9, 1.5, len(target)), np.zeros(len(target)), 0.0
    for step in range(1, 41):
        v += 0.5 * dt * f
        x += dt * v
        if np.max(np.linalg.norm(x - built, axis=1)) > skin / 2:
            pairs, built = neighbours(x, box, cutoff + skin), x.copy()
        f, potential = forces(x, pairs, species, box, params, cutoff)
        v += 0.5 * dt * f
        energy += potential
        if step % 10 == 0:
            r = np.empty(len(pairs))
            for k, (i, j) in enumerate(pairs):
                r[k] = np.linalg.norm(separation(x, box, i, j))
            rdf += np.exp(-(((r[:, None] - centres) / 0.1) ** 2)).sum(axis=0) / len(x)
    return np.sum((rdf / 4 - target) ** 2) + (energy / 40 / len(x) + 0.5) ** 2


def array_inputs():
    params, positions, velocities, species, box, target = inputs()
    table = np.array([list(each.values()) for each in params.values()])
    numbers = np.array([list(params).index(name) for name in species])
    return table, positions, velocities, numbers, box, target
