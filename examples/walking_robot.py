"""Teaches a robot of 21 links to walk, by the gradient of its distance through every contact.

The simulator is plain classes: Featherstone's articulated-body algorithm in the plane, on soft
ground with friction. A spatial vector is (angular, x, y), about the world's origin.

    python walking_robot.py [--segments N] [--iterations N] [--out GIF]
"""

import argparse
import math
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

import retrograd as rg

GRAVITY, DT, FRAMES, STEPS_A_FRAME, STRIDES_A_SECOND = 9.81, 0.002, 75, 20, 1.5


class Link:
    """A rod, hinged at the far end of its parent."""

    def __init__(self, parent, rest, length, mass, stiffness):
        self.parent, self.rest, self.length, self.mass = parent, rest, length, mass
        self.stiffness, self.damping = stiffness, 0.03 * stiffness

    def inertia(self, centre):
        x, y, m = centre[0], centre[1], self.mass
        turning = m * (self.length**2 / 12 + x * x + y * y)
        return np.array([[turning, -m * y, m * x], [-m * y, m, 0.0], [m * x, 0.0, m]])


class Ground:
    def __init__(self, stiffness, friction):
        self.stiffness, self.friction = stiffness, friction

    def push(self, point, motion):
        """The spatial force on a point of a body."""
        if point[1] > 0.05:
            return np.zeros(3)
        sliding, rising = velocity_at(point, motion)
        depth = 0.004 * math.log1p(math.exp(-point[1] / 0.004))
        normal = self.stiffness * depth * (1 - math.tanh(2 * rising))
        return force_at(point, -self.friction * normal * math.tanh(sliding / 0.2), normal)


def velocity_at(point, motion):
    return motion[1] - motion[0] * point[1], motion[2] + motion[0] * point[0]


def force_at(point, x, y):
    return np.array([point[0] * y - point[1] * x, x, y])


def hinge_at(point):
    return np.array([1.0, point[1], -point[0]])


def cross_motion(v, m):
    return np.array([0.0, v[2] * m[0] - v[0] * m[2], v[0] * m[1] - v[1] * m[0]])


def cross_force(v, f):
    return np.array([v[1] * f[2] - v[2] * f[1], -v[0] * f[2], v[0] * f[1]])


class Robot:
    """A spine, with two legs between each segment and the next.

    Its coordinates are the angle of each link from its rest, then the place of the tail.
    """

    def __init__(self, segments):
        self.ground = Ground(stiffness=1500.0, friction=0.9)
        self.links = [Link(k - 1, 0.0, 0.22, 0.6, 30.0) for k in range(segments)]
        for segment in range(segments - 1):
            for lean in (-0.25, 0.25):
                self.links.append(Link(segment, lean - math.pi / 2, 0.14, 0.15, 6.0))
                self.links.append(Link(len(self.links) - 1, -lean, 0.14, 0.1, 4.0))

    def pose(self, q):
        """Where each link starts and ends."""
        n = len(self.links)
        angles, starts, ends = np.empty(n), np.empty((n, 2)), np.empty((n, 2))
        for i, link in enumerate(self.links):
            angles[i] = link.rest + q[i] + (angles[link.parent] if i else 0.0)
            starts[i] = ends[link.parent] if i else q[n:]
            ends[i] = starts[i] + link.length * np.array([math.cos(angles[i]), math.sin(angles[i])])
        return starts, ends

    def accelerations(self, q, speeds, targets):
        n, (starts, ends) = len(self.links), self.pose(q)
        motion, bias, force = np.zeros((n, 3)), np.zeros((n, 3)), np.empty((n, 3))
        inertia = np.empty((n, 3, 3))
        for i, link in enumerate(self.links):  # outwards: velocities, and each link's own forces
            turning, centre = speeds[i] * hinge_at(starts[i]), (starts[i] + ends[i]) / 2
            if i == 0:
                motion[i] = turning + np.array([0.0, speeds[n], speeds[n + 1]])
            else:
                motion[i] = motion[link.parent] + turning
                bias[i] = cross_motion(motion[i], turning)
            inertia[i] = link.inertia(centre)
            outside = force_at(centre, 0.0, -GRAVITY * link.mass)
            outside += self.ground.push(ends[i], motion[i])
            force[i] = cross_force(motion[i], inertia[i] @ motion[i]) - outside

        coupling, found = np.empty((n, 3)), np.empty(n + 2)
        for i in range(n - 1, 0, -1):  # inwards: each subtree, as its parent feels it
            link, hinge = self.links[i], hinge_at(starts[i])
            felt = inertia[i] @ hinge
            resistance = hinge @ felt + DT * link.damping + 0.004  # with the motor's own inertia
            torque = link.stiffness * (targets[i] - q[i]) - link.damping * speeds[i]
            coupling[i], found[i] = felt / resistance, (torque - hinge @ force[i]) / resistance
            passed = inertia[i] - np.outer(felt, coupling[i])
            inertia[link.parent] += passed
            force[link.parent] += force[i] + passed @ bias[i] + felt * found[i]

        change = np.empty((n, 3))
        change[0] = -np.linalg.solve(inertia[0], force[0])
        for i in range(1, n):  # outwards again: accelerations
            change[i] = change[self.links[i].parent] + bias[i]
            found[i] -= coupling[i] @ change[i]
            change[i] += found[i] * hinge_at(starts[i])
        x, y = velocity_at(starts[0], change[0])
        found[0], found[n], found[n + 1] = change[0, 0], x, y
        found[n:] += speeds[0] * np.array([-speeds[n + 1], speeds[n]])
        return found


def simulate(gait, robot):
    """The coordinates in each frame. A gait has a sine, a cosine and an offset for each joint."""
    n = len(robot.links)
    q, speeds, frames = np.zeros(n + 2), np.zeros(n + 2), np.empty((FRAMES, n + 2))
    q[n + 1] = 0.28
    for step in range(FRAMES * STEPS_A_FRAME):
        phase = 2 * math.pi * STRIDES_A_SECOND * DT * step
        targets = gait[0] * math.sin(phase) + gait[1] * math.cos(phase) + gait[2]
        speeds += DT * robot.accelerations(q, speeds, min(phase / 3, 1.0) * targets)
        q += DT * speeds
        frames[step // STEPS_A_FRAME] = q
    return frames


def cost(gait, robot):
    """Far is good. Pitching and wide swings are not."""
    frames = simulate(gait, robot)
    return -frames[-1, -2] + 10 * np.mean(frames[:, 0] ** 2) + 0.3 * np.sum(gait**2)


def learn(robot, iterations):
    """By Adam. Contact makes the cost rough, so the steps shrink and the best gait is kept."""
    gait = 0.05 * np.random.default_rng(0).standard_normal((3, len(robot.links)))
    slope, mean, square = rg.value_and_grad(cost), 0.0, 0.0
    least, best = math.inf, gait
    for k in range(1, iterations + 1):
        value, gradient = slope(gait, robot)
        if value < least:
            least, best = value, gait
        gradient /= max(np.linalg.norm(gradient), 1.0)
        mean, square = 0.8 * mean + 0.2 * gradient, 0.95 * square + 0.05 * gradient**2
        step = mean / (1 - 0.8**k) / np.sqrt(square / (1 - 0.95**k) + 1e-12)
        gait = gait - 0.02 / (1 + k / 25) * step
    return best


def animate(path, robot, frames):
    scale, width, floor, film = 300, 960, 250, []
    spine = sum(link.rest == 0 for link in robot.links)
    for q in frames:
        picture = Image.new("RGB", (width, floor + 30), "white")
        pen, left = ImageDraw.Draw(picture), q[-2] - (width / scale - 0.22 * spine) / 2
        pen.line((0, floor, width, floor), "grey", 3)
        for mark in np.arange(math.floor(left), left + width / scale, 0.25):
            pen.line(((x := scale * (mark - left)), floor, x - 12, floor + 16), "grey", 3)
        rods = np.hstack(
            [(scale * (each - (left, 0))) * (1, -1) + (0, floor) for each in robot.pose(q)]
        )
        for i in reversed(range(len(rods))):
            colour = "midnightblue" if i < spine else ("crimson", "orange")[(i - spine) // 2 % 2]
            pen.line(rods[i].tolist(), colour, 16 if i < spine else 8)
        film.append(picture.reduce(2).quantize(16))
    duration = 1000 * DT * STEPS_A_FRAME
    film[0].save(path, save_all=True, append_images=film[1:], duration=duration, loop=0)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--segments", type=int, default=5, help="of the spine: 5 gives 21 links")
    parser.add_argument("--iterations", type=int, default=100)
    parser.add_argument("--out", type=Path, default=Path("walking_robot.gif"))
    flags = parser.parse_args(argv)
    if flags.segments < 3 or flags.iterations < 0:
        parser.error("--segments must be at least 3, and --iterations at least 0")

    robot = Robot(flags.segments)
    frames = rg.jit(simulate)(learn(robot, flags.iterations), robot)
    animate(flags.out, robot, frames)
    seconds = FRAMES * STEPS_A_FRAME * DT
    print(
        f"{len(robot.links)} links walk {frames[-1, -2]:.2f} m in {seconds:g} s. Wrote {flags.out}"
    )
    return frames


if __name__ == "__main__":
    main()
