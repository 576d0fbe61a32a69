"""Bundle adjustment: reprojection errors, and their Jacobian in CSR form."""

import numpy as np

import retrograd as rg

from .rotation import rotated

CAMERA, POINT = 11, 3
ROW = CAMERA + POINT + 1  # entries in the row of a reprojection error
SHOWN = 30


def reprojection_error(camera, point, weight, feature):
    rotation, centre, focus, principal = camera[0:3], camera[3:6], camera[6], camera[7:9]
    seen = rotated(point - centre, rotation)
    flat = seen[:2] / seen[2]
    radius2 = (flat**2).sum()
    distortion = 1 + camera[9] * radius2 + camera[10] * radius2**2
    return weight * (focus * distortion * flat + principal - feature)


def weight_error(weight):
    return 1 - weight * weight


@rg.jit
def errors(cameras, points, weights, features, pairs):
    reprojection = np.empty((len(pairs), 2))
    for i in rg.prange(len(pairs)):
        c, k = pairs[i]
        reprojection[i] = reprojection_error(cameras[c], points[k], weights[i], features[i])
    return reprojection, weight_error(weights)


@rg.jit
def sparse_jacobian(cameras, points, weights, features, pairs):
    p, first_point = len(pairs), cameras.size
    first_weight = first_point + points.size
    offsets = np.empty(3 * p + 1, np.int32)
    columns, values = np.empty((2 * ROW + 1) * p, np.int32), np.empty((2 * ROW + 1) * p)
    blocks = rg.jacobian(reprojection_error, ("camera", "point", "weight"))
    for i in range(p):
        c, k = pairs[i]
        by_camera, by_point, by_weight = blocks(cameras[c], points[k], weights[i], features[i])
        for row in range(2):
            offsets[2 * i + row] = at = (2 * i + row) * ROW
            for j in range(CAMERA):
                columns[at + j], values[at + j] = CAMERA * c + j, by_camera[row, j]
            at += CAMERA
            for j in range(POINT):
                columns[at + j], values[at + j] = first_point + POINT * k + j, by_point[row, j]
            columns[at + POINT], values[at + POINT] = first_weight + i, by_weight[row]
    for i in range(p):
        offsets[2 * p + i] = at = 2 * p * ROW + i
        columns[at], values[at] = first_weight + i, rg.grad(weight_error)(weights[i])
    offsets[-1] = len(values)
    return offsets, columns, values


def arguments(n, m, p, cam, x, w, feat):
    copies = (
        np.tile(np.array(row, float), (count, 1)) for row, count in ((cam, n), (x, m), (feat, p))
    )
    cameras, points, features = copies
    return cameras, points, np.full(p, float(w)), features, np.arange(p)[:, None] % (n, m)


def objective(**fields):
    args = arguments(**fields)

    def run():
        reprojection, weight = errors(*args)
        return {
            "reproj_error": {"elements": reprojection[0], "repeated": len(weight)},
            "w_err": {"element": weight[0], "repeated": len(weight)},
        }

    return run


def jacobian(**fields):
    args = arguments(**fields)

    def run():
        shown = (np.append(each[:SHOWN], each[-1]) for each in sparse_jacobian(*args))
        return dict(zip(("rows", "cols", "vals"), shown, strict=True))

    return run
