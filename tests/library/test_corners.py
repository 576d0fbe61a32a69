"""The rarer arguments of NumPy's and SciPy's functions, in both tiers, against those libraries."""
# ruff: noqa: E501

import re

import numpy as np
import pytest
from differential import load
from snippets import lines

import retrograd as rg
from retrograd.backends.cpu import Executable

pytestmark = [pytest.mark.heavy, pytest.mark.filterwarnings("ignore")]

HEAD = """
import cmath, math, statistics
import numpy as np, numpy.linalg as la, scipy.fft as sf, scipy.interpolate as ip, scipy.linalg as sl
import scipy.ndimage as nd, scipy.signal as sg, scipy.special as sp
from numpy import inf, nan
from scipy import sparse, spatial, stats
t, i = np.array([0, 0.2, 0.5, 0.7, 1]), np.array([3, 0, -2, 1, 1])
mask = np.arange(20).reshape(4, 5) % 3 > 0
holes = np.where(np.arange(20).reshape(4, 5) % 7 == 1, nan, 0)
"""
FROM_X = {
    "v": "x[0]",
    "w": "x[1]",
    "s": "x[2, 2]",
    "S": "x[:, :4] + np.eye(4)[::-1]",
    "z": "x[:2] + 1j * x[2:]",
    "Z": "x[:, :4] + 1j * x[:, 1:].T + np.eye(4)",
}
X = np.random.default_rng(1).uniform(0.3, 1.3, (4, 5))
DIRECTION, STEP = np.cos(np.arange(20.0)).reshape(4, 5), 1e-6

INTERPRETED = """
np.inner(s, x), np.hypot.reduce(-x[:1]), np.add.reduceat(v, i[:0]), np.roll(x, np.uint8(1), 1), np.roll(x, True)
np.mean(x * 3, 0, int), x.std(0, None, None, 1), x.var(0, ddof=5), np.var(z, dtype=float), np.corrcoef(z)
np.interp(v * 3, t[:4], w[:4], period=-1.1), np.interp([0, 0.5, 1], [0, 0.5, 0.5, 1, 1], w), np.interp(t, t, w + holes[0])
np.histogram(x, 4, density=True, weights=x**2), np.histogram(x, 3, np.array([0.3, 1]), weights=x), np.histogram(v * 0 + s, 2)
np.histogram(i, 3, weights=z[0]), np.histogram(v[:0], 2), np.bincount(mask[0], v), np.ldexp(x * 1e-300, 1030) / 1e10
y = x.copy(); np.put(y, [1], v[:0]); y, np.arange(s * 3, 9, 1.5, dtype=int), np.concatenate([v * 4, w], dtype=int, casting="unsafe")
r, y = np.random.default_rng(0), x.copy(); r.shuffle(y, 1); y, r.permuted(x, axis=1)
e, V = sl.eigh(Z); la.eigh(Z), la.eigh(Z, "U"), e, V * V[0], la.det(S[:0, :0])
sl.lu_factor(x.T), sl.lu_factor(z), sl.lu(x), sl.lu(x.T, True), sl.lu(Z, p_indices=True)
sl.solve(s, v[:1]), sl.solve(S, x, assume_a="tridiagonal"), sl.solveh_banded(z + [[0], [5]], v), sl.expm(s), sl.norm(v * 1e200) / 1e200
sg.fftconvolve(x[:1], x[:, :2], "valid"), sg.convolve(s, s), sg.fftconvolve(v[:0], w), nd.correlate(x + holes, [[0, 1, 0], [1, 0, 1], [0, 1, 0]])
sp.logsumexp(v + [900, 0, 0, 0, 0], b=[0, 1, 1, 1, 1]), sp.logsumexp(v, 1, x), sp.logsumexp(z, 1, -x[:2], return_sign=True), sp.logsumexp(v[:0])
sp.jv(i, z), sp.yv(1, z), sp.iv(1, z), sp.kv(1, z), sp.hankel2(1, z), sp.expi(z), sp.erfcx(z), sp.dawsn(z), sp.airy(z)
spatial.KDTree(x).query(x + 0.1, np.array([1, 2]))
np.arcsin(v * 3 + 0j), np.arccos(v * 3 + 0j), np.arcsinh(-v * 3j), np.arccosh(-z), (-v) ** z[0], float(-s) ** 0.5, cmath.acos(s + 2)
ys = np.stack([v, w], 1), np.cumprod(x, 1), np.fft.rfft(x), sf.dct(x, axis=0), sg.lfilter(v, w, x, 0), sg.convolve(x, S, "same"); [y.ravel().fill(s) for y in ys]; ys
np.stack([x.T, x.T]).ravel("K"), np.sort(x.T).ravel("K"), np.add.reduceat(x, [0, 2], 1).ravel("K"), np.nan_to_num(z + holes[:2])
math.hypot(-s), math.ldexp(s * 1e-300, 1030) / 1e10, statistics.harmonic_mean([s, 0.0]) * 1.0, x.item((1, 2))
(x + holes) @ v, v[:4] @ (x + holes), np.einsum("ij,j,j", x + holes, v, w), np.convolve(v + holes[0], w[:2]), np.cross((x + holes)[:, :3], v[:3])
a = sparse.csr_array(x * mask); a[1].toarray(), a.max(0).toarray(), a.dot(s).toarray(), a[:1].multiply(x).toarray(), a[1] @ w, (a[1] * w).toarray()
"""

COMPILED = """
np.roll(x, [1, 2], [0, 1]), np.roll(x, (1, 2), (0,)), np.roll(x, (1,), (0, 1)), np.roll(x, (1, 2)), np.roll(x, i[:2], (0, 1))
np.gradient(x, axis=[0, 1]), np.median(x, [0, 1]), np.unwrap(i * 3, period=4), np.logspace(0, 2, 3, base=v[:3])
np.geomspace(1, 1000, 4).astype(int), np.log(np.geomspace(1e-200 * s, 1e200, 3)), np.geomspace(-s, -9, 4, False)
np.interp([0.1, 0.3], t, w * np.array([1, inf, 1, 1, 1])), np.interp(0.1, t, w * inf), np.interp(v, t, z[0], 1j, 2), np.interp(v, t, z[0], period=1.5)
y, u = np.zeros(10), x.copy(); np.concatenate((v, w), out=y); np.take(v, i[:2], out=y[3:5]); u.cumsum(0, out=u); y, u
y = np.zeros(5, complex); np.fft.fft(v, out=y); y, sf.fft(x=v), sf.fftn(x, 3, 0), np.fft.fftshift(x, (0, 0))
sg.lfilter([1, 1], [1], v + holes[0]), sg.fftconvolve(x[:1], x[:, :2], "valid"), sg.sosfilt(np.array([1, 2, 1, 1, 0.1, 0.2]), v), nd.correlate1d(v + holes[0], [1, 0, 1])
ip.interp1d(t, v + holes[0])(t), ip.BSpline(np.array([0, 0, 0, 1, 1, 1, 1.0]), v[:4], 2)(t * 1.1)
sl.lu_factor(x.T), sl.lu_factor(z), sl.norm(v * 1e200) / 1e200, sl.solve(S, x, assume_a="upper triangular")
grid, curve = ip.RegularGridInterpolator((t,), v), ip.BSpline(np.arange(8.0), v, 2); v[0] = 5; grid(t / 2), curve(2.1)
stats.genextreme.pdf(i, 1), stats.genpareto.pdf(i, -1), stats.t.pdf(i, inf)
"""

COMPILED_DERIVATIVES = """
sl.lu_factor(x.T)[0], sl.lu_factor(x)[0], np.geomspace(s, 9 * v[0], 4), sl.norm(v * 1e200) / 1e200
"""


def label(source):
    return "-".join(re.findall(r"[\w.]{4,}", source)[:2])


def program(path, source):
    words, (*statements, last) = re.findall(r"(?<![\w.])\w+", source), source.split("; ")
    given = [f"{name} = {value}" for name, value in FROM_X.items() if name in words]
    body = "".join(f"    {line}\n" for line in (*given, *statements, f"return ({last},)"))
    return load(path / "snippet.py", f"{HEAD}def f(x):\n{body}").f


def leaves(value):
    is_sequence = isinstance(value, tuple | list)
    return [leaf for item in value for leaf in leaves(item)] if is_sequence else [value]


def assert_same(found, wanted):
    for ours, theirs in zip(leaves(found), leaves(wanted), strict=True):
        np.testing.assert_allclose(ours, theirs, 1e-9, 1e-12, strict=True)


def check_derivatives(f, original):
    def total(results):
        lines = [np.ravel(each) * 1.0 for each in leaves(results)]
        numbers = np.concatenate([each[np.isfinite(each)] for each in lines])
        return np.sum(np.sin(numbers.real + 2 * numbers.imag + np.arange(numbers.size)))

    gradient = rg.grad(lambda x: (total(found := f(x)), found), has_aux=True)
    slopes, found = gradient(X.copy())
    assert_same(found, original(X.copy()))
    above, below = X + STEP * DIRECTION, X - STEP * DIRECTION
    slope = (total(original(above)) - total(original(below))) / (2 * STEP)
    assert np.sum(slopes * DIRECTION) == pytest.approx(slope, 1e-5, 1e-6)
    bend = (gradient(above)[0] - gradient(below)[0]) / (2 * STEP)
    ours = rg.hvp(lambda x: total(f(x)), (X.copy(),), DIRECTION)
    np.testing.assert_allclose(ours, bend, 0, 1e-4 * (1 + np.abs(bend).max()))


@pytest.fixture(autouse=True)
def hasty(monkeypatch):
    monkeypatch.setattr(Executable, "hasty", True)


@pytest.mark.parametrize("source", lines(INTERPRETED), ids=label)
def test_interpreted(source, tmp_path, monkeypatch):
    monkeypatch.setenv("RETROGRAD_DISABLE_JIT", "1")
    f = program(tmp_path, source)
    check_derivatives(f, f)


@pytest.mark.parametrize("source", lines(COMPILED), ids=label)
def test_compiled(source, tmp_path):
    f = program(tmp_path, source)
    assert_same(rg.jit(f)(X.copy()), f(X.copy()))


@pytest.mark.parametrize("source", lines(COMPILED_DERIVATIVES), ids=label)
def test_compiled_derivatives(source, tmp_path):
    f = program(tmp_path, source)
    value, pullback = rg.vjp(rg.jit(f), X.copy())
    seeds = tuple(np.cos(each) for each in value)
    above, below = (f(X + step * DIRECTION) for step in (STEP, -STEP))
    slope = sum(np.sum(c * (a - b)) for a, b, c in zip(above, below, seeds)) / (2 * STEP)
    assert np.sum(pullback(seeds) * DIRECTION) == pytest.approx(slope, 1e-6)


@pytest.mark.interpreted
def test_a_sparse_row_that_broadcasts_is_left_to_the_interpreted_tier(tmp_path):
    row = "sparse.csr_array((v, (i * 0, np.arange(5))), shape=(1, 5))"
    f = program(tmp_path, f"{row}.multiply(x).sum()")
    with pytest.raises(NotImplementedError, match="broadcast"):
        rg.jit(f)(X)
    assert rg.value_and_grad(lambda x: f(x)[0])(X)[0] == pytest.approx(f(X)[0])


@pytest.mark.interpreted
def test_each_complex_result_of_a_compiled_call_keeps_its_own_parts():
    def waves(x):
        return np.exp(1j * x), x.sum(0), np.exp(2j * x), np.exp(3j * x)

    def outer(x):
        found = eval("compiled(x)", {"compiled": rg.jit(waves), "x": x})  # so it is interpreted
        return found[1][0], found

    assert_same(rg.grad(outer, has_aux=True)(X.copy())[1], waves(X))
