"""SciPy in the interpreted tier. Solvers take their derivatives from their equations."""

import numpy as np
import pytest
from scipy import (
    fft,
    fftpack,
    integrate,
    interpolate,
    linalg,
    ndimage,
    optimize,
    signal,
    sparse,
    special,
    stats,
)
from scipy.sparse import linalg as solvers
from scipy.spatial import ConvexHull, Delaunay, Voronoi, cKDTree, distance
from scipy.spatial.transform import Rotation

import retrograd as rg

X = np.random.default_rng(0).uniform(0.3, 1.3, (5, 5))
T, EYE = np.linspace(0, 1, 5), np.eye(5)
TIGHT = {"rtol": 1e-10, "atol": 1e-12}


def assembled(x):
    a = sparse.lil_matrix((5, 5))
    for k in range(4):
        a[np.ix_([k, k + 1], [k, k + 1])] += x[k, 0] * np.array([[1, -1], [-1, 1]])
        a[k, k] += x[k, 1]
    a[4, :] = 0
    a[4, 4] = 1
    return solvers.spsolve(a.tocsr(), x[2])


def laplacian(x):
    return sparse.diags([-x[0, 1:], 3 + x[1], -x[0, 1:]], [-1, 0, 1], format="csr")


def bounce(x):
    def ground(t, y):
        return y[0]

    ground.terminal = True
    fall = lambda t, y: [y[1], -9 * x[0, 0] - x[0, 1] * y[1]]  # noqa: E731
    found = integrate.solve_ivp(fall, (0, 9), x[1, :2], events=ground, **TIGHT)
    return [found.t_events[0][0], found.y[1, -1], found.t[-1]]


def stiff(t, y, k):
    return [-k[0] * y[0] + y[1] ** 2, 900 * k[1] * (np.cos(t) * y[0] - y[1])]


FUNCTIONS = [
    lambda x: (
        linalg.lu_solve(linalg.lu_factor(x), x[0]) / 9
        + linalg.solve(x + 4 * EYE, T, assume_a="pos")
    ),
    lambda x: (
        linalg.solve_banded((1, 2), x[:4] + 3 * EYE[2, :4, None], x) + linalg.solve_triangular(x, T)
    ),
    lambda x: (
        linalg.expm(x / 3) + linalg.sqrtm(x + 3 * EYE) + linalg.block_diag(x[:2, :2], x[2:, 2:])
    ),
    lambda x: linalg.toeplitz(x[0]) + linalg.solve_continuous_lyapunov(x - 6 * EYE, x),
    lambda x: linalg.solve_continuous_are(x[:2, :2], x[2:4, :1], np.eye(2), x[4:, 4:]),
    lambda x: fft.dctn(x, norm="ortho") + fft.dst(x, 1) + fft.fft(x),
    lambda x: (
        ndimage.gaussian_filter(x, 0.9 + x[0, 0] / 99) + ndimage.sobel(x) * ndimage.laplace(x)
    ),
    lambda x: (
        ndimage.convolve(x, x[:2, :3], mode="constant") + ndimage.uniform_filter(x, 2, mode="wrap")
    ),
    lambda x: (
        ndimage.map_coordinates(x, 3.5 * x[:2] - 1)
        + ndimage.shift(x, x[0, :2], order=1, mode="nearest")
    ),
    lambda x: ndimage.zoom(x, 1.6)[:5, :5] + ndimage.rotate(x, 20, reshape=False, mode="reflect"),
    lambda x: signal.filtfilt(*signal.butter(2, x[0, 0] / 2), x.ravel()),
    lambda x: (
        signal.sosfiltfilt(signal.butter(2, 0.3, output="sos"), x.ravel())
        + signal.hilbert(x.ravel())
    ),
    lambda x: (
        signal.convolve2d(x, x[:2, :3], "same", "symm") + signal.fftconvolve(x, x[:3, :2], "same")
    ),
    lambda x: signal.savgol_filter(x, 5, 2) + signal.freqz(x[0], x[1], 5)[1] + signal.detrend(x),
    lambda x: signal.welch(x.ravel(), nperseg=8)[1],
    lambda x: (
        interpolate.CubicSpline(np.cumsum(x[0]), x[1])(2 * x[2], 1)
        + interpolate.interp1d(T, x[3])(x[4] / 2)
    ),
    lambda x: (
        interpolate.PchipInterpolator(T, x[0])(x[1] / 2)
        + interpolate.CubicSpline(T, x[2]).integrate(0, x[3, 3])
    ),
    lambda x: (
        interpolate.interp1d(T, x[0], "cubic")(x[1] / 2)
        + interpolate.splev(x[2], interpolate.splrep(T, x[3]))
    ),
    lambda x: interpolate.RegularGridInterpolator((T, T), x)(x[:, :2] / 2),
    lambda x: (
        distance.cdist(x, x + T)
        + distance.squareform(distance.pdist(x))
        + cKDTree(x).query(x + 0.1)[0]
    ),
    lambda x: (
        special.softmax(x, 0) * special.logsumexp(x, 1) + special.erf(x) + special.xlogy(x, x.T)
    ),
    lambda x: special.gammaln(x) + special.expit(x) * special.j0(x) + special.kv(1.5, x),
    lambda x: (
        stats.norm(x[0], x[1]).logpdf(x[2]) + stats.gamma.logpdf(x[3], x[4]) + stats.norm.cdf(x[0])
    ),
    lambda x: integrate.simpson(x, x=T) + integrate.cumulative_trapezoid(x, T, initial=0),
    lambda x: (laplacian(x) @ laplacian(x).T / 9 - 2 * sparse.eye(5)).toarray() + x @ laplacian(x),
    lambda x: sparse.kron(laplacian(x), sparse.eye(2)).tocsr()[1:6, ::2] @ x[0],
    assembled,
    lambda x: (
        Rotation.from_euler("zyx", x[0, :3]).apply(x[1, :3])
        + Rotation.from_rotvec(x[2, :3]).as_matrix()
    ),
    lambda x: interpolate.RectBivariateSpline(T, T, x).ev(x[0] / 2, x[1] / 2),
    lambda x: interpolate.InterpolatedUnivariateSpline(T, x[0])(x[1]) + stats.norm.ppf(x[2, 2] / 2),
    lambda x: (
        solvers.cg(laplacian(x), x[2], rtol=1e-13)[0] + solvers.splu(laplacian(x).tocsc()).solve(T)
    ),
    lambda x: solvers.eigsh(laplacian(x), 2, sigma=0)[0],
    lambda x: optimize.brentq(lambda r, c: r**3 + x[0, 0] * r - c, 0, 9, (x[1, 1],), 1e-15),
    lambda x: optimize.fsolve(lambda r: r**3 + (x + 3 * EYE) @ r - 1, T, xtol=1e-13),
    lambda x: integrate.quad(lambda t: np.exp(-x[0, 0] * t) / np.sqrt(t), 0, x[0, 1])[0],
]
LINE, SCATTER = np.linspace(0, 1, 25), np.random.default_rng(1).random((25, 2))
RARER = [
    lambda x: interpolate.splev(T, interpolate.splprep(x[:2], s=0)[0]),
    lambda x: interpolate.splev(T, interpolate.splprep(x[:2, [0, 1, 2, 3, 0]], s=0, per=1)[0]),
    lambda x: interpolate.make_interp_spline(np.cumsum(x[0]), x[1], 3, None, "natural")(x[2] + 1),
    lambda x: interpolate.interp1d(np.cumsum(x[0]), x[1], "quadratic")(x[2] + 1),
    lambda x: interpolate.LSQUnivariateSpline(LINE, x.ravel(), [0.3, 0.6]).integral(0, x[0, 1]),
    lambda x: interpolate.CubicSpline(LINE, x.ravel() - 0.8).roots(extrapolate=False),
    lambda x: interpolate.UnivariateSpline(LINE, x.ravel() - 0.8, s=0).roots(),
    lambda x: interpolate.RectBivariateSpline(T, T, x).integral(0, x[0, 1], 0, 0.5),
    lambda x: interpolate.BPoly(x[:4, :2], [0, 1, 2])(x[4], 1),
    lambda x: interpolate.griddata(SCATTER, x.ravel(), 0.2 + X[:, :2] / 2, "nearest") * x[0],
    lambda x: interpolate.RBFInterpolator(SCATTER, x.ravel(), smoothing=0.1)(x[:, :2] / 2),
    lambda x: [ConvexHull(x[:, :3]).volume, ConvexHull(SCATTER * x[0, :2]).area],
    lambda x: Delaunay(x[:, :2]).transform.sum() / 9 + Voronoi(x[:, :2]).vertices.sum() / 9,
    lambda x: optimize.nnls(x[:, :3], x[0, ::-1])[0] + x[optimize.linear_sum_assignment(x)].sum(),
    lambda x: optimize.linprog(-x[0], x[1:3], x[3, :2], bounds=(0, x[4, 4])).fun,
    lambda x: fftpack.fft2(x) / 9 + fftpack.dct(x) / 9 + fftpack.diff(x[0], 1, 9 * x[1, 1]),
    lambda x: signal.find_peaks(x.ravel(), width=0)[1]["widths"],
    lambda x: ndimage.fourier_shift(ndimage.fourier_gaussian(x + 0j, x[1, 1]), x[0, :2]),
    lambda x: ndimage.median_filter(x, 3) + ndimage.rotate(x, 9 * x[0, 0], reshape=False),
    lambda x: stats.gaussian_kde(x[:2]).logpdf(x[2:4]) / 9 + stats.pearsonr(x[0], x[1])[0],
    lambda x: stats.beta.pdf(x[0] / 2, x[1], x[2]) + stats.binom.pmf(2, 5, x[3] / 2),
    lambda x: np.add(*stats.norm.fit(x[0])) + special.spherical_yn(1, 1 + x[1], True),
    lambda x: linalg.lu(x)[2] + linalg.solve_toeplitz(x[0] + 3 * EYE[0], x[1]),
    lambda x: interpolate.barycentric_interpolate(T, x[0], T + np.sin(x[1] - X[1]) * EYE[1]),
    lambda x: stats.wasserstein_distance(x[0] - X[0], x[1]) + stats.energy_distance(*x[:4]),
    lambda x: stats.yeojohnson(x[0] - 0.7, x[1, 1] - X[1, 1]),
    lambda x: stats.gamma(x[0, 0], x[0, 1] - X[0, 1], x[0, 2]).moment(3),
    lambda x: stats.mstats.sem(x[0]) + stats.mstats.idealfourths(x[1])[0],
    lambda x: [
        getattr(special, f"eval_{name}")(n, x[0] / 2)
        for name in ("legendre", "chebyt", "chebyu", "laguerre", "chebyc", "chebys", "sh_legendre")
        for n in (-3, -1, 0, 0.4, 2)
    ],
    lambda x: [
        getattr(special, name)(1 + x[0] - X[0] + T)
        for name in "ber bei ker kei berp beip kerp keip spence wrightomega".split()  # noqa: SIM905
    ],
    lambda x: [f(0.5, x[0]) for f in (special.struve, special.modstruve, special.hankel1e)],
    lambda x: [special.spherical_kn(1, 1 + x[0]), special.expn(0.4, 1 + x[0])],
    lambda x: [special.agm(*x[:2]), special.powm1(*x[:2]), special.cotdg(60 * x[0])],
    lambda x: [f(*x[:2], x[2] / 2) / 9 for f in (special.gdtr, special.betainccinv, special.fdtri)],
]
ITERATIONS = [
    bounce,
    lambda x: integrate.odeint(lambda y, t: -x[:2, :2] @ np.sin(y), x[2, :2], T, **TIGHT),
    lambda x: integrate.solve_ivp(stiff, (0, 1), [1, 0], "LSODA", T, args=(x[0],), **TIGHT).y,
    lambda x: optimize.minimize(lambda r: np.sum(np.cosh(r - x[0]) + r * r * x[1]), T, tol=1e-12).x,
    lambda x: optimize.curve_fit(
        lambda t, a, b: a * np.exp(b * t), T, x[0], ftol=1e-15, xtol=1e-15
    )[0],
]


@pytest.mark.heavy(keep=11)
@pytest.mark.parametrize("f", FUNCTIONS, ids=map(str, range(len(FUNCTIONS))))
def test_values_and_derivatives(agrees, f):
    agrees(f, X)


@pytest.mark.heavy(keep=2)
@pytest.mark.filterwarnings("ignore:floating point number truncated")
@pytest.mark.parametrize("f", RARER, ids=map(str, range(len(RARER))))
def test_rarer_routines(agrees, f):
    agrees(f, X)


@pytest.mark.heavy
@pytest.mark.parametrize("f", ITERATIONS, ids=map(str, range(len(ITERATIONS))))
def test_iterations_to_a_tolerance(agrees, f):
    agrees(f, X, tolerance=3e-4, step=1e-3)


def test_a_solver_that_does_no_work_still_has_a_derivative(agrees):
    a = laplacian(X)
    found = rg.grad(lambda b: solvers.cg(a, b)[0].sum())(np.zeros(5))
    np.testing.assert_allclose(found, np.linalg.solve(a.toarray(), np.ones(5)))
    decay = rg.grad(lambda y: integrate.solve_ivp(lambda t, y: -3 * y, (0, 2), [y]).y[0, -1])
    assert decay(0.0) == pytest.approx(np.exp(-6), rel=1e-3)


@pytest.mark.heavy(keep=1)
@pytest.mark.parametrize(
    "f",
    [
        lambda x: special.gammainc(x[0], 2 * x[1]) + special.gammainccinv(x[0, 0], x[1] / 2),
        lambda x: stats.beta.logcdf(x[1] / 2, 2 + x[0], x[0, 0]),
        lambda x: special.betaincinv(x[0, 0], x[0, 1], x[1, 0] / 2),
        lambda x: stats.t.cdf(x[1], 3 * x[0]) + special.stdtrit(1 + x[0, 0], x[1, 1] / 2),
    ],
)
def test_incomplete_functions_by_their_shapes(f, agrees):
    agrees(f, X[:2, :2])


def test_a_slope_that_only_math_can_evaluate_takes_arrays(agrees):
    agrees(lambda x: special.owens_t(x, x[1]), np.array([0.3, 0.8]))
