"""Writes smooth functions out of parts that are not, and calls them just where those parts fail:
at zeros, ties, equal arguments and repeated eigenvalues."""

import random

from fuzzing.samples import DERIVATIVES, Sample
from fuzzing.writers.contexts import sometimes_within
from fuzzing.writers.grammar import Grammar, parse

HEADER = """\
import numpy as np

def arguments(draw):
    n = {}
    x, y = draw.special(n), draw.special(n)
    y = x.copy() if draw.int(0, 3) == 0 else y
    return x, y, draw.repeated({}), draw.float(), draw.among([0.0, 0.0, 1.0], n)

def program(x, y, a, s, mask):
"""
# Each is smooth in `q`, and each `matrix` in `a`, which may be neither regular nor of full rank.
RULES = parse("""
quantity:
    x | y | -x | x - y | y - x | x * y | s * x | x - 0.5 | 2 * x + y | x - x[::-1] | x * mask
    | np.sin(x) | x - x[0] | x * x - y * y
smooth:
    $relu + np.log1p(np.exp(-$size)) | $relu + $lower | np.sign(q) * np.sinh($size)
    | 0.5 * (q + $size) * s - s * $relu + np.sin(q) | np.copysign(np.tanh($size), q)
    | np.where(q $above 0, 1, np.exp(-$size)) / (1 + np.exp(-$size)) | $relu * s - $relu * s + q
    | $size + np.log1p(np.exp(-2 * $size)) | $size ** 2 | np.cos(s * $size) | np.cosh($length)
    | np.exp(-$length ** 2) * y | np.sinc($size) | $size * $size * y | 1 / (1 + np.exp(900 - q))
    | np.sqrt(mask * (2 + np.sin(q))) | (mask * (2 + q * q)) ** (0.5 * s) | np.logaddexp(q, 0)
    | np.sqrt(np.sum((q[:, None] * 0 + mask) ** 2, 0)) + q
    | np.nansum(np.where(mask, q, np.nan)) + y
relu:
    np.maximum(q, 0) | np.maximum(0, q) | np.where(q $above 0, q, 0) | np.clip(q, 0, None)
    | -np.minimum(-q, 0) | q * (q $above 0) | np.fmax(q, 0)
lower:
    np.minimum(q, 0) | np.minimum(0, q) | np.where(q < 0, q, 0) | -np.maximum(-q, 0)
above:
    > | >=
size:
    np.abs(q) | abs(-q) | (np.fabs(2 * q) / 2)
length:
    np.linalg.norm(q) | np.sqrt(np.sum(q * q)) | np.hypot(q, q[::-1]) | np.sqrt(q @ q) | np.std(q)
    | np.linalg.norm(q[:, None] * y[:2], axis=1)
matrix:
    $eigh; m = (v * $f) @ v.T | $eigh; m = v @ np.diag($f) @ v.T | $eigh; m = np.sum($f) * a
    | $eigh; m = np.einsum('ik,k,jk->ij', v, $f, v) | $eigh; m = v @ ($f * (v.T @ a[0]))
    | u, w, vt = np.linalg.svd(a); m = u * $odd @ vt | m = np.linalg.det(a) * a
    | u, w, vt = np.linalg.svd(a); m = vt.T * np.cos(w) @ vt
eigh:
    w, v = np.linalg.eigh(a + a.T) | w, v = np.linalg.eigh(0.5 * a @ a.T)
f:
    np.exp(w / 2) | np.log(3 + w) | np.sin(s * w) | (w * w + w) | (np.exp(w) / np.sum(np.exp(w)))
odd:
    np.tanh(w) | (w / np.sqrt(1 + w * w)) | (s * w)
""")
FIRST_ORDER = {name: DERIVATIVES[name] for name in ("grad", "vjp", "jvp", "lanes", "jvp_lanes")}


def draw(seed):
    rng = random.Random(seed)
    grammar = Grammar(rng, RULES)
    if rng.random() < 0.25:  # a second derivative of these is only as good as a difference
        lines, checks = ["$matrix", "out = np.sin(m + s) * x[0]"], FIRST_ORDER
    else:
        lines, checks = ["out = 0 * x"], DERIVATIVES | {"hvp": 4, "nested": 1, "inside": 1}
        for _ in range(rng.randint(1, 2)):
            lines += [
                "q = $quantity",
                rng.choice(["out = out + ({})", "out += {}"]).format("$smooth"),
            ]
    body = grammar.source("; ".join([*lines, "return np.sum(np.sin(out + 0.3)), out"]), 9)
    header = HEADER.format(rng.choice([2, 3, "draw.int(5, 9)"]), rng.choice([2, 3, 5]))
    source = header + "".join(f"    {line}\n" for line in body.splitlines())
    return sometimes_within(Sample(seed, source, wrt=(0, 1, 2, 3), calls=4).varied(**checks))
