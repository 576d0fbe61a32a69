"""Rodrigues' formula, which `ba` and `ht` share."""

import math

import numpy as np


def cross(a, b):
    return np.array(
        [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]]
    )


def rotated(point, rotation):
    """About the rotation vector, by its length."""
    squared_angle = (rotation**2).sum()
    if squared_angle == 0:
        return point + cross(rotation, point)
    angle = math.sqrt(squared_angle)
    axis, cosine = rotation / angle, math.cos(angle)
    along = (axis * point).sum() * (1 - cosine)
    return point * cosine + cross(axis, point) * math.sin(angle) + axis * along
