"""Hand tracking: how far a skinned mesh lies from measured points."""

import math
from dataclasses import dataclass

import numpy as np

import retrograd as rg

from .rotation import rotated

FINGERS = 5


@dataclass(frozen=True)
class Hand:
    parents: np.ndarray
    base_relatives: np.ndarray
    inverse_base_absolutes: np.ndarray
    base_positions: np.ndarray
    weights: np.ndarray
    triangles: np.ndarray
    is_mirrored: bool


def joint(bend, splay):
    """A turn about x, and then one about z."""
    cx, sx, cz, sz = math.cos(bend), math.sin(bend), math.cos(splay), math.sin(splay)
    return np.array(
        [[cz, -sz * cx, sz * sx, 0], [sz, cz * cx, -cz * sx, 0], [0, sx, cx, 0], [0, 0, 0, 1]]
    )


def bone_transforms(theta, hand):
    angles = np.zeros((len(hand.parents), 2))
    for finger in range(FINGERS):
        bone, own = 2 + 4 * finger, theta[6 + 4 * finger :]
        angles[bone] = own[0], own[1]
        angles[bone + 1, 0], angles[bone + 2, 0] = own[2], own[3]
    absolute, transforms = np.empty_like(hand.base_relatives), np.empty_like(hand.base_relatives)
    for bone, parent in enumerate(hand.parents):
        relative = hand.base_relatives[bone] @ joint(angles[bone, 0], angles[bone, 1])
        absolute[bone] = relative if parent < 0 else absolute[parent] @ relative
        transforms[bone] = absolute[bone] @ hand.inverse_base_absolutes[bone]
    return transforms


def skin(theta, hand):
    transforms = bone_transforms(theta, hand)
    vertices = np.empty((len(hand.base_positions), 3))
    for v in rg.prange(len(vertices)):
        vertex = np.zeros(3)
        for bone, weight in enumerate(hand.weights[v]):
            vertex += weight * (transforms[bone, :3] @ hand.base_positions[v])
        if hand.is_mirrored:
            vertex[0] = -vertex[0]
        if (theta[0:3] ** 2).sum() >= 1e-8:
            vertex = rotated(vertex, theta[0:3])
        vertices[v] = vertex + theta[3:6]
    return vertices


def residuals(theta, us, hand, correspondences, points):
    vertices, out = skin(theta, hand), np.empty_like(points)
    for i, match in enumerate(correspondences):
        if len(us) == 0:
            out[i] = points[i] - vertices[match]
        else:
            (a, b, c), (u, v) = hand.triangles[match], us[i]
            out[i] = points[i] - (u * vertices[a] + v * vertices[b] + (1 - u - v) * vertices[c])
    return out


def arguments(theta, us, data):
    model = data["model"]
    floats = ("base_relatives", "inverse_base_absolutes", "base_positions", "weights")
    hand = Hand(
        parents=np.array(model["parents"]),
        triangles=np.array(model["triangles"], int).reshape(-1, 3),
        is_mirrored=bool(model["is_mirrored"]),
        **{name: np.array(model[name], float) for name in floats},
    )
    measured = np.array(data["correspondences"]), np.array(data["points"], float)
    return np.array(theta, float), np.array(us, float).reshape(-1, 2), hand, *measured


def objective(**fields):
    args, run = arguments(**fields), rg.jit(residuals)
    return lambda: run(*args).ravel()


def jacobian(**fields):
    """No residual depends on another's `us`, so one lane serves every u0, and one every u1."""
    theta, us, *_ = args = arguments(**fields)
    own = 2 if len(us) else 0
    lanes = np.eye(own + len(theta))
    by_us = np.repeat(lanes[:, None, :2], len(us), axis=1)
    tangents = lanes[:, own:], by_us, None, None, None
    return lambda: rg.jvp(residuals, args, tangents, batched=True)[1].reshape(len(lanes), -1).T
