"""A small network corrects an oscillator inside RK4. The parameters are a list of (W, b)."""

from itertools import pairwise

import numpy as np


def mlp(params, x):
    for W, b in params[:-1]:
        x = np.tanh(W @ x + b)
    W, b = params[-1]
    return W @ x + b


def rk4(f, y, dt):
    k1 = f(y)
    k2 = f(y + dt / 2 * k1)
    k3 = f(y + dt / 2 * k2)
    k4 = f(y + dt * k3)
    return y + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)


def example_loss(params, trajectory, dt=0.05):
    def field(y):
        return np.array([y[1], -y[0]]) + mlp(params, y)

    ys = [trajectory[0]]
    for _ in range(len(trajectory) - 1):
        ys.append(rk4(field, ys[-1], dt))
    return np.mean((np.stack(ys) - trajectory) ** 2)


def loss(params, batch):
    decay = sum(np.sum(W**2) for W, _ in params)
    return np.mean([example_loss(params, trajectory) for trajectory in batch]) + 1e-4 * decay


def inputs():
    rng = np.random.default_rng(0)
    sizes = [2, 32, 32, 2]
    params = [(rng.normal(0, 0.5 / np.sqrt(m), (n, m)), np.zeros(n)) for m, n in pairwise(sizes)]
    batch = np.empty((16, 50, 2))
    batch[:, 0] = rng.normal(size=(16, 2))
    for t in range(49):
        batch[:, t + 1] = rk4(
            lambda y: np.array([y[1], (1 - y[0] ** 2) * y[1] - y[0]]), batch[:, t].T, 0.05
        ).T
    return params, batch


# The same model with arrays only


def array_field(W1, b1, W2, b2, W3, b3, y):
    return np.array([y[1], -y[0]]) + (W3 @ np.tanh(W2 @ np.tanh(W1 @ y + b1) + b2) + b3)


def array_loss(weights, batch, dt=0.05):
    W1, b1, W2, b2, W3, b3 = weights
    losses = np.empty(len(batch))
    for k, trajectory in enumerate(batch):
        ys = np.empty_like(trajectory)
        ys[0] = trajectory[0]
        for t in range(len(trajectory) - 1):
            ys[t + 1] = rk4(lambda y: array_field(W1, b1, W2, b2, W3, b3, y), ys[t], dt)
        losses[k] = np.mean((ys - trajectory) ** 2)
    return np.mean(losses) + 1e-4 * (np.sum(W1**2) + np.sum(W2**2) + np.sum(W3**2))


def array_inputs():
    params, batch = inputs()
    return tuple(array for layer in params for array in layer), batch
