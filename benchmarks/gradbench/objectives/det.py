"""A determinant by recursive cofactor expansion."""

import numpy as np

import retrograd as rg


def minor(matrix, row, following):
    """Of the rows from `row` on. `following` links the remaining columns, from its last item."""
    n = len(matrix)
    if row == n - 1:
        return matrix[row, following[n]]
    total, sign, previous = 0.0, 1.0, n
    for _ in range(row, n):
        column = following[previous]
        following[previous] = following[column]
        total += sign * matrix[row, column] * minor(matrix, row + 1, following)
        following[previous] = column
        previous, sign = column, -sign
    return total


def determinant(matrix):
    following = np.arange(1, len(matrix) + 2)
    following[-1] = 0
    return minor(matrix, 0, following)


def primal(A, ell):
    matrix, run = np.array(A, float).reshape(ell, ell), rg.jit(determinant)
    return lambda: run(matrix)


def gradient(A, ell):
    matrix, run = np.array(A, float).reshape(ell, ell), rg.grad(determinant)
    return lambda: run(matrix).ravel()
