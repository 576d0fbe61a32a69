"""NumPy in the interpreted tier: by its rules, or through its source."""

import enum
import math

import numpy as np
import pytest

import retrograd as rg

pytestmark = pytest.mark.filterwarnings("ignore:the matrix subclass")

X = np.random.default_rng(0).uniform(0.3, 1.3, (4, 4))
T = np.linspace(0, 1, 4)


def stores(x):
    a = np.zeros((5, 4), order="F")
    early = a[1:].T
    a[1:] = x
    a[[0, 0, 2], [1, 1, 3]] = x[0, :3]
    a[a > 1] *= 2
    np.add.at(a, ([1, 1], 0), x[2, :2])
    np.fill_diagonal(a, x[3])
    early[0] += early[1]
    a.flat[3] = x[1, 1]
    np.multiply(a, a, out=a, where=a < 1)
    for k, row in enumerate(a):
        a[k - 1, 0] = row[1] * row[0]
    return early


def constant_changes(x):
    c = np.ones(4)
    y = x * c
    c[:] = 5
    return y + x @ c


def complex_stores(x):
    z = np.zeros(4, complex)
    z.real = x[0]
    z[1:] += 1j * x[1, 1:]
    return np.exp(z) * z.conj() / abs(z) + np.angle(z) + np.sqrt(z)


def records(x):
    table = np.zeros(4, [("id", "i4"), ("r", float, 2), ("m", float), ("kind", "U1")])
    table["r"], table["m"][1:], table["id"] = x[:, :2], x[0, 1:], range(4)
    for row in table:
        row["r"] += row["m"] * x[3, 2:]
    table[0] = (7, x[2, :2], x[1, 1], "a")
    table[[1, 2]] = table[[2, 1]]
    heavy = table[table["m"] > 0.5].copy()
    heavy["m"] *= 2
    return table[::-1]["r"][:, ::-1] * heavy["m"].sum() * table["id"][1]


def matrices(x):
    a, state = np.matrix([[1, x[0, 0]], [x[0, 1], 3]]), np.matrix(np.zeros((2, 1)))
    state[1, 0] = x[1, 1]
    state += a * np.matrix(x[2, :2]).T
    return (a.I * a**2 * state).A1 * np.linalg.det(a) + np.asarray(a.sum(0) / 9)


def masks(x):
    error = x - np.ma.masked_less(X, 0.6)
    error[0, 0] = np.ma.masked
    error *= x.T + 1
    return (np.exp(error) / x).mean(0).filled(0) + np.sum(error**2) + (error + x).compressed().std()


class Field(np.ndarray):
    def __array_finalize__(self, source):
        self.step = getattr(source, "step", 1.0)

    def slope(self):
        return (np.roll(self, 1) - self) / self.step

    def sum(self, *args, **keywords):
        return super().sum(*args, **keywords) * self.step


def own_subclass(x):
    u = T.copy().view(Field)
    u.step = x[0, 0]
    u[1:] += x[1, 1:]
    return np.asarray((-np.sin(u) * x[2]).slope()[[0, 2]]) + np.asarray(u.sum())


CASES = [
    records,
    matrices,
    masks,
    own_subclass,
    stores,
    constant_changes,
    complex_stores,
    lambda x: np.r_[x[0], 1.0, x[1, 1]] * np.c_[x, T].sum(),
    lambda x: np.block([[x, np.eye(4)], [np.kron(x[:2, :2], x[2:, 2:]), x.T]]),
    lambda x: np.vstack([np.hstack([x[0], x[1]]), np.tile(x[2], 2), np.repeat(x[3], 2)]),
    lambda x: np.pad(x, 2, "reflect") + np.pad(x, 2, "edge") * np.pad(x, 2) + np.pad(x, 2, "wrap"),
    lambda x: np.gradient(x, T**2 + T, axis=1) * np.diff(x, prepend=0) + np.trapezoid(x, x[0]),
    lambda x: (
        np.linspace(x[0, 0], x[0, 1], 5) * np.geomspace(x[1, 0], 3, 5) + np.logspace(0, x[2, 2], 5)
    ),
    lambda x: np.median(x, 0) + np.percentile(x, 30, axis=1) * np.ptp(x) + np.sort(x[0]),
    lambda x: np.cov(x) + np.corrcoef(x) * np.average(x, 0, x[1]) + x.std(ddof=1) + np.nanmean(x),
    lambda x: np.cumprod(x, 1) * x.prod(0) + np.maximum.accumulate(x) + np.logaddexp.reduce(x),
    lambda x: np.einsum("ii,ij,...k->jk", x, x, x[0]) + np.tensordot(x, x, 1) + np.trace(x),
    lambda x: np.cross(x[:, :3], x[0, 1:]) * np.linalg.norm(x, 1) + np.linalg.norm(x[0], 3),
    lambda x: (
        np.polyval(np.polyfit(T, x[0], 2), x[1]) + np.polynomial.chebyshev.chebval(x[2], x[3])
    ),
    lambda x: np.polynomial.Polynomial(x[0]).deriv()(T) + np.poly1d(x[1])(x[2]),
    lambda x: np.interp(x[0], np.cumsum(x[1]) - 0.5, x[2]) + np.bincount([0, 3, 3, 1], x[3]),
    lambda x: np.convolve(x.ravel(), x[0], "same") * np.correlate(x[1], x.ravel(), "same"),
    lambda x: np.select([x > 1, x > 0.6], [x**2, -x], 0.5) + np.clip(x, 0.5, x.T) + np.triu(x),
    lambda x: np.piecewise(x, [x < 0.8], [np.sin, lambda v: v * v]) + np.nan_to_num(x),
    lambda x: (
        np.vectorize(lambda v: v * v if v > 1 else v)(x) + np.apply_along_axis(np.cumsum, 0, x)
    ),
    lambda x: np.diag(x[0]) + np.roll(x, 1, 0) * np.rot90(x) + np.insert(x[0, :3], 1, x[1, 1]),
    lambda x: (
        np.meshgrid(x[0], x[1])[0] * np.outer(x[2], x[3]) + np.vander(x[0]) + np.unwrap(9 * x)
    ),
    lambda x: np.linalg.solve(x, x[0]) * np.linalg.det(x) + np.linalg.inv(x + 1j) @ T,
    lambda x: np.linalg.matrix_power(x, 3) / 9 + np.linalg.multi_dot([x, x.T, x]) / 9,
    lambda x: np.sort(np.abs(np.linalg.eigvals(x))) + np.abs(np.linalg.eig(x)[1]).sum(),
    lambda x: np.linalg.eigvalsh(x + 1j * x.T) + np.linalg.qr(x)[0] * np.linalg.qr(x)[1],
    lambda x: np.linalg.lstsq(x[:, :2], x[:, 3])[0] + np.roots(x[0]).real.sum(),
    lambda x: (
        np.fft.irfft2(np.fft.rfft2(x) ** 2 / 9, (4, 5))[:, :4] + np.fft.ifft(x, 4, 0, "ortho")
    ),
    lambda x: np.random.default_rng(1).normal(x, x[0]) * np.random.RandomState(1).uniform(0, x),
    lambda x: np.array([[x[0, 0], 1], [2, x[1, 1]]], dtype=object).dot([1, 2]).astype(float),
    lambda x: np.lib.stride_tricks.sliding_window_view(x.ravel(), 3).max(1) * np.full(14, x[0, 1]),
]
COMPILED_LEAVES = [
    lambda x: np.linalg.cholesky(x @ x.T + np.eye(4)),
    lambda x: np.linalg.eigh(x)[0] + np.linalg.eigh(x)[1] ** 2,
    lambda x: np.linalg.pinv(x),
]


@pytest.mark.heavy(keep=15)
@pytest.mark.parametrize("f", CASES, ids=map(str, range(len(CASES))))
def test_values_and_derivatives(agrees, f):
    agrees(f, X)


@pytest.mark.heavy(keep=1)
@pytest.mark.parametrize("f", COMPILED_LEAVES)
def test_the_compilers_rules_serve_the_tier(agrees, f):
    agrees(f, np.random.default_rng(1).uniform(0.3, 1.3, (4, 4)) + np.eye(4))


def test_a_store_into_one_part_of_a_complex_array(agrees):
    def f(x):
        z, plain = x * (1 + 2j), np.full(3, 1j)
        z.real[1] *= z.imag[2]
        z[::-1].imag[:2] = np.sin(x[1:])
        plain.real[0] = 2.0
        plain.imag[1:] += x[:2] ** 2
        other = np.ones(3, complex)
        other.imag += x
        z.real *= x
        x.real[0] = x[1] * x[2]
        return np.nan_to_num(z * plain) + x * np.corrcoef(z, other)[0, 1]

    agrees(f, np.array([0.3, 0.5, 0.9]))


def test_a_part_is_a_view_that_can_be_written(agrees):
    def f(x):
        z = np.fft.ifft(np.outer(x, x**2) * (1 + 2j)).T[::-1]
        u, again, v = z.real, z.real[1], z.imag
        u[0] = 0
        u *= x[0]
        for k in range(3):
            u[1, k] += v[k, 0] * u[1, k - 1]
            z[k, 2] *= 1j
        v[v > 0.01] = x[1]
        v.T[[0, 0]] = u[2]
        np.add.at(again, [1, 1], x[1:])
        np.sin(u, out=v[::-1])
        again.sort()
        return z + u * again + v

    agrees(f, np.array([0.3, 0.5, 0.9]))
    with pytest.raises(ValueError, match="read-only"):
        rg.grad(lambda x: np.broadcast_to(1j * x, (2, 2)).imag.fill(x[0]))(np.ones(2))


def rows_of_unequal_length(x):
    rows = np.empty(2, object)
    rows[0], rows[1] = x[:1] ** 2, np.sin(x)
    rows *= x[1]
    return np.concatenate(np.roll(np.multiply(rows, rows) + x[:2], 1)) * rows.sum()[0]


def walk_back(x):
    plain, total = np.arange(3.0), 0.0
    for each in reversed(plain):
        plain += x * each
        total += each
    return total


@pytest.mark.parametrize(
    "f",
    [
        lambda x: divmod(np.float64(2.5), x[0]),
        lambda x: np.logical_xor.accumulate(x) * np.subtract.accumulate(x),
        lambda x: [math.remainder(x[0], math.inf), math.remainder(x[2], x[0]), math.ldexp(x[1], 3)],
        pytest.param(
            lambda x: np.random.default_rng(1).triangular(-1, x[0], 2), marks=pytest.mark.heavy
        ),
        lambda x: math.remainder(-9 * x[0], np.uint8(2)),
        lambda x: np.ma.array(x).mean() + np.ma.sort(x)[0] + np.compress(x, x)[0],
        lambda x: np.linalg.tensorsolve(np.diag(x), x**3) + np.take(x[0].item(), 0),
        walk_back,
        rows_of_unequal_length,
        lambda x: x * x.sum(0, bool) + x.cumsum(0, bool) + (99 * x).sum(0, np.int8) / 2**7,
        lambda x: x + np.sum(np.meshgrid(x[:0], x[:0])),
        lambda x: (np.fill_diagonal(whole := np.zeros((3, 3), int), 9 * x[0]), whole @ x)[1],
        lambda x: np.arctan2(x > 0.4, x) + np.arctan2(np.uint8([3, 0, 200]), x) + x ** np.uint8(0),
        lambda x: np.full_like(np.histogram(x, 2, (5, 6), weights=x)[0], 0.5) * x[0],
    ],
)
def test_rarer_calls(agrees, f):
    agrees(f, np.array([0.35, 0.5, 0.9]))


@pytest.mark.heavy
def test_a_compiled_rule_has_its_curvature_by_a_length_but_no_third_order(agrees):
    assert rg.hessian(lambda x: np.sinc(abs(x)))(0.0) == pytest.approx(-(math.pi**2) / 3)
    with pytest.raises(rg.CompileError, match="third derivative"):
        rg.grad(rg.grad(rg.grad(lambda x: np.sinc(x))))(0.3)


@pytest.mark.parametrize("ufunc", [np.sign, np.reciprocal, np.square, np.positive, np.negative])
def test_a_ufunc_of_a_python_float_gives_numpys(agrees, ufunc):
    with np.errstate(divide="ignore"):
        (_, found), _ = rg.value_and_grad(lambda x: (x, ufunc(x)), has_aux=True)(0.0)
        assert (type(found), found) == (np.float64, ufunc(0.0))


def test_clip_takes_a_python_float_as_an_array(agrees):
    value, _ = rg.value_and_grad(lambda x: np.clip(x, np.float32(0), 1))(0.1)
    assert repr(value) == repr(np.clip(0.1, np.float32(0), 1))


def test_infinite_slopes_cancel_only_where_nothing_moves(agrees):
    def f(x):
        still = (-x[0] + x[0]) ** 0.5 + np.sum(np.arccos(x[:2] / x[:2])) + 3 * x[0]
        return still + np.sqrt(x[2]) - np.cbrt(x[2])

    np.testing.assert_array_equal(rg.grad(f)(np.array([0.5, 2.0, 0.0])), [3, 0, np.nan])


@pytest.mark.parametrize("k", [np.int8(-1), np.uint64(1), enum.IntEnum("Row", "SECOND").SECOND])
def test_an_integer_of_any_class_gives_a_view(agrees, k):
    def f(x):
        rows = np.outer(x, x)
        rows[k][0] *= x[1]
        rows[:, k][1:] += x[0]
        return rows + np.resize(x, 200)[np.int8([-1])]

    agrees(f, np.array([0.35, 0.5]))
