"""The loss of an LSTM with diagonal weights on a sequence of bit vectors."""

import math
from functools import partial

import numpy as np

import retrograd as rg


def sigmoid(x):
    return 1 / (1 + math.exp(-x))


def advance(weights, biases, hidden, cell, signal):
    """One layer and one step. The rows of `weights` and `biases` belong to the four gates."""
    for j in range(len(signal)):
        forget = sigmoid(signal[j] * weights[0, j] + biases[0, j])
        admit = sigmoid(hidden[j] * weights[1, j] + biases[1, j])
        emit = sigmoid(signal[j] * weights[2, j] + biases[2, j])
        change = math.tanh(hidden[j] * weights[3, j] + biases[3, j])
        cell[j] = cell[j] * forget + admit * change
        hidden[j] = signal[j] = emit * math.tanh(cell[j])


def loss(main, extra, initial, sequence):
    state, total = initial.copy(), 0.0
    for t in range(len(sequence) - 1):
        signal = sequence[t] * extra[0]
        for row in range(0, len(main), 2):
            advance(main[row], main[row + 1], state[row], state[row + 1], signal)
        logits = signal * extra[1] + extra[2]
        total += (sequence[t + 1] * (logits - math.log(2 + np.exp(logits).sum()))).sum()
    return -total / sequence[1:].size


def arguments(main_params, extra_params, state, sequence):
    main = np.reshape(main_params, (len(main_params), 4, -1))
    return [np.array(each, float) for each in (main, extra_params, state, sequence)]


def objective(**fields):
    return partial(rg.jit(loss), *arguments(**fields))


def jacobian(**fields):
    args, run = arguments(**fields), rg.grad(loss, (0, 1))
    return lambda: np.concatenate(run(*args), axis=None)
