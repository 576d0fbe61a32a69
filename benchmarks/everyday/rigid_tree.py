"""A floating 21-link robot on soft ground, by the articulated-body algorithm."""

from dataclasses import dataclass

import numpy as np


@dataclass
class Link:
    name: str
    parent: int
    axis: np.ndarray
    offset: np.ndarray
    inertia: np.ndarray
    foot: bool = False


def skew(v):
    return np.array([[0, -v[2], v[1]], [v[2], 0, -v[0]], [-v[1], v[0], 0]])


def quat_mul(a, b):
    return np.r_[a[0] * b[0] - a[1:] @ b[1:], a[0] * b[1:] + b[0] * a[1:] + skew(a[1:]) @ b[1:]]


def rotation(q):
    s = skew(q[1:])
    return np.eye(3) + 2 * q[0] * s + 2 * s @ s


def motion_cross(v):
    return np.block([[skew(v[:3]), np.zeros((3, 3))], [skew(v[3:]), skew(v[:3])]])


def contact(R, p, v):
    depth = np.logaddexp(0, -100 * p[2]) / 100
    force = depth * (np.array([0, 0, 500.0]) - 50 * R @ v[3:])
    return np.concatenate([np.zeros(3), R.T @ force])


def accelerations(links, pos, quat, twist, q, qd, tau):
    n = len(links)
    R, p, v = [rotation(quat)], [pos], [twist]
    X, S, c = [None] * n, [None] * n, [None] * n
    for i, link in enumerate(links[1:], start=1):
        E = rotation(np.r_[np.cos(q[i - 1] / 2), np.sin(q[i - 1] / 2) * link.axis]).T
        X[i] = np.block([[E, np.zeros((3, 3))], [-E @ skew(link.offset), E]])
        S[i] = np.concatenate([link.axis, np.zeros(3)])
        R.append(R[link.parent] @ E.T)
        p.append(p[link.parent] + R[link.parent] @ link.offset)
        v.append(X[i] @ v[link.parent] + S[i] * qd[i - 1])
        c[i] = motion_cross(v[i]) @ S[i] * qd[i - 1]
    IA = [link.inertia.copy() for link in links]
    pA = [-motion_cross(v[i]).T @ (IA[i] @ v[i]) for i in range(n)]
    for i, link in enumerate(links):
        if link.foot:
            pA[i] -= contact(R[i], p[i], v[i])
    U, d, u = {}, {}, {}
    for i in reversed(range(1, n)):
        U[i] = IA[i] @ S[i]
        d[i] = S[i] @ U[i] + 0.01
        u[i] = tau[i - 1] - S[i] @ pA[i]
        Ia = IA[i] - np.outer(U[i], U[i]) / d[i]
        IA[links[i].parent] += X[i].T @ Ia @ X[i]
        pA[links[i].parent] += X[i].T @ (pA[i] + Ia @ c[i] + U[i] * u[i] / d[i])
    a = [-np.linalg.solve(IA[0], pA[0])]
    qdd = np.zeros(n - 1)
    for i in range(1, n):
        ai = X[i] @ a[links[i].parent] + c[i]
        qdd[i - 1] = (u[i] - U[i] @ ai) / d[i]
        a.append(ai + S[i] * qdd[i - 1])
    return a[0] + np.concatenate([np.zeros(3), R[0].T @ [0, 0, -9.81]]), qdd


def rollout(accelerations, controls, links, push, dt=0.004):
    pos, quat = np.array([0, 0, 0.41]), np.array([1.0, 0, 0, 0])
    twist = np.concatenate([np.zeros(3), push])
    q, qd = np.zeros(controls.shape[1]), np.zeros(controls.shape[1])
    cost = 0
    for target in controls:
        base, qdd = accelerations(links, pos, quat, twist, q, qd, 20 * (target - q) - 0.3 * qd)
        twist, qd = twist + dt * base, qd + dt * qdd
        q = q + dt * qd
        pos = pos + dt * rotation(quat) @ twist[3:]
        quat = quat_mul(quat, np.r_[1, dt / 2 * twist[:3]])
        quat /= np.linalg.norm(quat)
        cost += dt * ((twist[3] - 0.5) ** 2 + 10 * (pos[2] - 0.4) ** 2 + 0.01 * target @ target)
    return cost


def loss(controls, links, pushes):
    return np.mean([rollout(accelerations, controls, links, push) for push in pushes])


def inputs(steps=40, environments=2):
    rng = np.random.default_rng(0)
    links = [Link("torso", -1, np.zeros(3), np.zeros(3), np.diag([0.1, 0.2, 0.2, 4, 4, 4]))]
    for leg, (x, y) in enumerate([(0.2, 0.1), (0.2, -0.1), (-0.2, 0.1), (-0.2, -0.1)]):
        for k in range(5):
            offset = np.array([x, y, 0] if k == 0 else [0, 0, -0.1])
            inertia = np.diag([0.002, 0.002, 0.002, 0.2, 0.2, 0.2])
            links.append(
                Link(
                    f"leg{leg}_{k}",
                    len(links) - 1 if k else 0,
                    np.eye(3)[min(k, 1)],
                    offset,
                    inertia,
                    k == 4,
                )
            )
    return rng.normal(0, 0.2, (steps, 20)), links, rng.normal(0, 0.2, (environments, 3))


# The same model with arrays only


def array_accelerations(tree, pos, quat, twist, q, qd, tau):
    parent, axis, offset, inertia, foot = tree
    n = len(parent)
    R, p, v = np.empty((n, 3, 3)), np.empty((n, 3)), np.empty((n, 6))
    X, S, c = np.empty((n, 6, 6)), np.empty((n, 6)), np.empty((n, 6))
    R[0], p[0], v[0] = rotation(quat), pos, twist
    for i in range(1, n):
        E = rotation(np.r_[np.cos(q[i - 1] / 2), np.sin(q[i - 1] / 2) * axis[i]]).T
        X[i] = np.block([[E, np.zeros((3, 3))], [-E @ skew(offset[i]), E]])
        S[i] = np.concatenate([axis[i], np.zeros(3)])
        R[i] = R[parent[i]] @ E.T
        p[i] = p[parent[i]] + R[parent[i]] @ offset[i]
        v[i] = X[i] @ v[parent[i]] + S[i] * qd[i - 1]
        c[i] = motion_cross(v[i]) @ S[i] * qd[i - 1]
    IA, pA = np.empty((n, 6, 6)), np.empty((n, 6))
    IA[:] = inertia
    for i in range(n):
        pA[i] = -motion_cross(v[i]).T @ (IA[i] @ v[i])
        if foot[i]:
            pA[i] -= contact(R[i], p[i], v[i])
    U, d, u = np.empty((n, 6)), np.empty(n), np.empty(n)
    for i in reversed(range(1, n)):
        U[i] = IA[i] @ S[i]
        d[i] = S[i] @ U[i] + 0.01
        u[i] = tau[i - 1] - S[i] @ pA[i]
        Ia = IA[i] - np.outer(U[i], U[i]) / d[i]
        IA[parent[i]] += X[i].T @ Ia @ X[i]
        pA[parent[i]] += X[i].T @ (pA[i] + Ia @ c[i] + U[i] * u[i] / d[i])
    a, qdd = np.empty((n, 6)), np.zeros(n - 1)
    a[0] = -np.linalg.solve(IA[0], pA[0])
    for i in range(1, n):
        ai = X[i] @ a[parent[i]] + c[i]
        qdd[i - 1] = (u[i] - U[i] @ ai) / d[i]
        a[i] = ai + S[i] * qdd[i - 1]
    return a[0] + np.concatenate([np.zeros(3), R[0].T @ np.array([0, 0, -9.81])]), qdd


def array_loss(controls, tree, pushes):
    total = 0.0
    for push in pushes:
        total += rollout(array_accelerations, controls, tree, push)
    return total / len(pushes)


def array_inputs():
    controls, links, pushes = inputs()
    names = "parent", "axis", "offset", "inertia", "foot"
    return controls, tuple(np.array([getattr(k, name) for k in links]) for name in names), pushes
