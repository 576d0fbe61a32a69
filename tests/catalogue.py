"""A call of every function in the registry, as lines of a few expressions over these arguments."""
# ruff: noqa: E501

import cmath
import operator
import random

import numpy as np
import scipy.fft
import scipy.fftpack
import scipy.integrate
import scipy.interpolate
import scipy.linalg
import scipy.ndimage
import scipy.signal
import scipy.spatial
import scipy.special
import scipy.stats
from checks import wiggle
from snippets import lines

from retrograd.library.complex_forms import FORMS
from retrograd.library.registry import find
from retrograd.library.scipy.stats.families import FAMILIES

MODULES = {
    "np": np,
    "cmath": cmath,
    "operator": operator,
    "random": random,
    "sf": scipy.fft,
    "fp": scipy.fftpack,
    "si": scipy.integrate,
    "ip": scipy.interpolate,
    "nd": scipy.ndimage,
    "sd": scipy.spatial.distance,
    "P": np.polynomial,
    "sl": scipy.linalg,
    "sg": scipy.signal,
    "sp": scipy.special,
    "stats": scipy.stats,
}
ARGUMENTS = {
    "x": lambda: 0.9 * wiggle(6, 0.3),
    "y": lambda: wiggle(6, 1.0) + 2.1,
    "q": lambda: 0.5 + 0.4 * wiggle(6, 2.0),
    "v": lambda: wiggle(3, 2.5),
    "s": lambda: 0.7,
    "A": lambda: wiggle((5, 6), 3.0),
    "S": lambda: wiggle((6, 6), 5.0) + 3 * np.eye(6),
    "T": lambda: wiggle((5, 6, 5), 7.0),
    "z": lambda: 1.5 * wiggle(6, 4.0) + 1j * wiggle(6, 5.5),
    "w": lambda: wiggle(6, 6.0) + 1j * wiggle(6, 7.5),
    "c": lambda: 0.4 - 0.8j,
    "Z": lambda: wiggle((5, 6), 8.0) + 1j * wiggle((5, 6), 9.5),
    "C": lambda: wiggle((6, 6), 1.5) + 1j * wiggle((6, 6), 2.5) + 3 * np.eye(6),
    "i": lambda: np.array([3, 0, 4, 3, 2, 1]),
    "m": lambda: np.array([True, False, True, True, False, False]),
    "n": lambda: 2,
}


def grouped(expressions, size):
    return [", ".join(expressions[k : k + size]) for k in range(0, len(expressions), size)]


def ufuncs_of(module):
    found = {id(f): (name, f) for name, f in vars(module).items() if isinstance(f, np.ufunc)}
    return [(name, f) for name, f in found.values() if f.signature is None and find(f)]


def numpy_ufuncs():
    for name, ufunc in ufuncs_of(np):
        takes_floats = any(types.startswith("d") for types in ufunc.types)
        operands = ("y" if "cosh" in name else "q", "y") if takes_floats else ("i", "n")
        operands = ("q", "n") if ufunc is np.ldexp else operands
        yield f"np.{name}({', '.join(operands[: ufunc.nin])})"


def complex_ufuncs():
    for name, ufunc in ufuncs_of(np):
        if id(ufunc) in FORMS:
            yield f"np.{name}({', '.join('zw'[: ufunc.nin])})"


# Where the operands of a special function are not `y`, and then `q`.
SPECIAL_OPERANDS = {
    "x": "erf erfc erfcx erfi erfinv dawsn ndtr log_ndtr expit log_expit exprel j0 j1 i0 i1 i0e i1e"
    " airy fresnel ellipk ellipe rgamma",
    "q": "ndtri erfcinv logit ellipkm1",
    "z": "wofz",
    "1.5, y": "jv yv iv kv ive kve hyp0f1 hankel1 hankel2",
    "y, 7 * q": "gammainc gammaincc chdtr chdtrc",
    "y, 3 * x": "stdtr",
    "y, 3 * s, q": "betainc betaincc betaincinv",
    "1.5, 2.5, q": "hyp1f1 hyperu",
    "i - 1, 3, x": "lpmv",
    "0.5, 1.5, 2.5, x": "hyp2f1",
    "i, y": "yn kn expn pdtr",
    "i, x": "eval_legendre eval_chebyt eval_chebyu eval_hermite eval_hermitenorm eval_laguerre",
    "i, 0.7, x": "eval_genlaguerre eval_gegenbauer",
    "i, 0.7, 1.2, x": "eval_jacobi",
    "x, y, q": "voigt_profile",
    "y, x": "ellipkinc ellipeinc",
}


def special_ufuncs():
    operands = {name: given for given, names in SPECIAL_OPERANDS.items() for name in names.split()}
    for _, ufunc in ufuncs_of(scipy.special):
        usual = ", ".join("yq"[: ufunc.nin])
        yield f"sp.{ufunc.__name__}({operands.get(ufunc.__name__, usual)})"


SHAPES = {
    "truncnorm": "-s, 3 * s, ",
    "binom": "5, s, ",
    "nbinom": "3 * s, s, ",
    "betabinom": "5, s, 2 * s, ",
    "loguniform": "s / 9, 3 * s, ",
    **dict.fromkeys(["skewnorm", "genextreme", "genpareto"], "-s / 3, "),
    **dict.fromkeys(["poisson", "bernoulli", "geom"], "s, "),
    **dict.fromkeys(["lognorm", "weibull_min", "pareto"], "2 * s, "),
    **dict.fromkeys(["t", "gamma", "invgamma", "chi2"], "3 * s, "),
    **dict.fromkeys(["beta", "f"], "3 * s, 4 * s, "),
}


def distributions():
    for name, family in FAMILIES.items():
        shapes = SHAPES.get(name, "")
        point, density, place = "x + q", "pdf", "loc=-s, scale=2 * s"
        if family.ppf is None:
            point, density, place = "i", "pmf", "loc=0"
        moments = f"stats.{name}.mean({shapes}{place}), stats.{name}({shapes}{place}).var()"
        if name in ("cauchy", "halfcauchy", "pareto", "f"):  # differences cannot judge an infinity
            moments = f"np.isnan([{moments}]), np.isposinf([{moments}])"
        yield ", ".join(
            [
                f"stats.{name}.{density}({point}, {shapes}{place})",
                f"stats.{name}.cdf({point}, {shapes}{place})",
                f"stats.{name}({shapes}{place}).sf({point})",
                f"stats.{name}.ppf(q, {shapes}{place})",
                f"stats.{name}.isf(q, {shapes}{place})",
                moments,
                f"stats.{name}.rvs({shapes.replace('s', '0.7')}{place}, size=3, random_state=n)",
            ]
        )


SPECIAL = """
sp.logsumexp(A), sp.logsumexp(A, 1, keepdims=True), sp.logsumexp(x, b=y - 2, return_sign=True)
sp.softmax(A, 0), sp.log_softmax(x), sp.softplus(x), sp.polygamma(i, y), sp.zeta(2.5, y), sp.zeta(3)
sp.multigammaln(y, n), sp.factorial(i), sp.comb(y + 3, n), sp.perm(y + 3, n), sp.comb(7, n, exact=True)
sp.spherical_jn(i, x), sp.spherical_yn(i, -y, True), sp.spherical_in(n, x), sp.spherical_kn(i, y, True)
sp.jvp(1, y), sp.yvp(1, y, 2), sp.ivp(0.5, y), sp.kvp(1, y), sp.rgamma(s - 2.7), sp.ellipkinc(y, s - 0.7)
sp.erf(z), sp.erfc(z), sp.erfcx(c), sp.gamma(z), sp.loggamma(z), sp.psi(1 + 2j)
sp.jv(1.5, z), sp.yv(n, z), sp.iv(0, z), sp.kv(i, c), sp.hankel1(1, z), sp.hankel2(1, x), sp.spherical_jn(i, z, True), sp.spherical_kn(n, c)
sp.sph_harm_y(3, i - 2, 3 * x, y), sp.factorial2(i), sp.factorial2(n + 5, exact=True), sp.assoc_laguerre(x, n, 1.5)
sp.legendre(n)(x), sp.chebyt(n)(x), sp.chebyu(3)(s), sp.hermite(n)(x), sp.hermitenorm(3)(x), sp.laguerre(n)(x), sp.genlaguerre(n, 1)(x), sp.gegenbauer(n, 0.7)(x), sp.jacobi(n, 1, 2)(x)
sp.roots_legendre(5), sp.roots_hermite(3), sp.roots_hermitenorm(3), sp.roots_laguerre(3), sp.roots_jacobi(3, 1, 0.5)
stats.zscore(A, 1), stats.sem(x), stats.skew(A), stats.kurtosis(x), stats.entropy(q, y, 2), stats.entropy(q), stats.t.interval(s, 3)
np.random.seed(n); d = stats.multivariate_normal(x, np.diag(y)); d.logpdf(A), d.rvs(), stats.norm(s).rvs(2), stats.norm.rvs(x, 2), stats.norm.rvs(s, s, 3), stats.dirichlet.rvs([1, 2.5])
sp.lambertw(3 * z), sp.lambertw(-q / 3, -1), sp.lambertw(s), sp.exp1(z), sp.expi(c), sp.jn_zeros(0, 2), sp.jnp_zeros(1, 2), sp.yn_zeros(0, 2), sp.ai_zeros(2)
stats.gamma(y).std(), stats.t.median(3, s), stats.norm(s).interval(0.9), stats.moment(A, 3), stats.gmean(y), np.array([d.pdf(x) for d, _ in zip([stats.norm(s), stats.t(df=3)], v)])
e = stats.gaussian_kde(x); e(v), e.evaluate(s), e.pdf(y), stats.gaussian_kde(A[:2], s, y).logpdf(S[:2]), stats.multinomial.logpmf(i, 13, sp.softmax(x)), stats.multinomial.pmf([1, 2], n + 1, [s, 1 - s])
stats.norm.logpdf(x, s), stats.norm.logcdf(30 * x), stats.t.logsf(x, 3), stats.poisson(s).logpmf(i)
stats.multivariate_normal.logpdf(A, x, S @ S.T), stats.multivariate_normal.pdf(x, q, y)
stats.multivariate_normal.entropy(x, S @ S.T), stats.dirichlet.logpdf(q / q.sum(), y), stats.dirichlet.pdf(q / q.sum(), y)
"""

COMPLEX = """
z * w - 2j / z + x, c * c - 1 / c, -z, z**2, z**-n, 2**z, z ** (s + 0.1), abs(z) ** 2, abs(c), z == w
z.real, z.imag, c.real, z.conj(), c.conjugate(), x.real, x.imag, x.conj(), s.real, s.imag, np.real(x), np.imag(x)
np.angle(z), np.angle(c, True), np.iscomplex(z), np.isreal(z), np.iscomplexobj(z), np.isrealobj(z), x.conjugate()
z[1], z[::2], Z[:, n], Z[i[:2], 1], z[m], Z.T, Z.reshape(3, -1), Z.ravel(), Z.shape, len(Z), z.size
a = np.zeros(6, complex); a[1:] = z[:-1]; a[0] = s; a += w; a *= c; a[n] -= c; a[m] = 1j; a.imag = a.real * x; a
a = z.copy(); b = a.real; b *= y; a /= abs(a); a[i] += x; np.exp(w, out=w); a, w
t = 0; ts = 0.0; ((t := t + z[0] * 2), sum(e * e for e in z), complex(s, n), np.complex128(c), np.complex64(0.5j))
Z.sum(0), z.mean(), np.prod(z), z.cumsum(), np.cumprod(z), Z.var(1), z.std(), np.trace(C), np.diff(z), np.any(z)
np.array([c, s, 1j]), np.array([z, x]), x.astype(complex), np.asarray(z), np.full(3, c), np.ones_like(z), np.eye(2, dtype=complex)
np.concatenate((z, x)), np.stack((z, w)), np.where(m, z, s), np.roll(z, n), np.pad(z, 1), np.diag(z), np.linspace(c, 1, 4)
Z @ C, Z @ x, x @ C, np.vdot(z, w), np.outer(z, x), np.einsum("ij,j->i", Z, w), np.kron(z, w), np.convolve(z, w)
np.linalg.norm(z), np.linalg.norm(Z, 1, 0), np.polyval(x, z), np.correlate(z, w, "full"), np.allclose(z, w), np.trapezoid(z)
cmath.exp(c), cmath.log(c, 2), cmath.sqrt(-s), cmath.log10(c), cmath.phase(c), cmath.polar(c), cmath.rect(s, s), cmath.isclose(c, s)
cmath.sin(c), cmath.cos(c), cmath.tan(c), cmath.sinh(c), cmath.cosh(c), cmath.tanh(c), cmath.isnan(c), cmath.isinf(c)
cmath.asin(c), cmath.acos(c), cmath.atan(c), cmath.asinh(c), cmath.acosh(c), cmath.atanh(c), cmath.isfinite(c)
"""

FOURIER = """
np.fft.fft(z), np.fft.ifft(x, 8), np.fft.fft(Z, 4, 0, "ortho"), np.fft.fft2(Z), np.fft.ifft2(A, (4, 7))
np.fft.rfft(x), np.fft.rfft(A, axis=0), np.fft.irfft(z), np.fft.irfft(Z, 7, 0, "forward")
np.fft.fftn(T), np.fft.ifftn(T, axes=(2, 0)), np.fft.hfft(z), np.fft.ihfft(x)
np.fft.rfft2(A), np.fft.irfft2(Z), np.fft.rfftn(T), np.fft.irfftn(Z, (4, 5), (0, 1))
np.fft.fftshift(Z), np.fft.ifftshift(A, 0), np.fft.fftfreq(5, s), np.fft.rfftfreq(6), sf.next_fast_len(131)
sf.fft(z, workers=2), sf.ifft(z), sf.rfft(x), sf.irfft(z), sf.hfft(z, 5), sf.ihfft(x)
sf.fft2(A), sf.ifft2(A), sf.fftn(A), sf.ifftn(A), sf.fftshift(x), sf.ifftshift(x), sf.fftfreq(6), sf.rfftfreq(5)
sf.rfft2(A), sf.irfft2(Z), sf.rfftn(A), sf.irfftn(Z), sf.hfft2(Z), sf.ihfft2(A), sf.hfftn(Z), sf.ihfftn(A)
fp.fft(x, 8), fp.ifft(z), fp.fft2(A), fp.ifft2(Z), fp.fftn(A), fp.ifftn(A, axes=0)
fp.dct(x), fp.idct(x), fp.dst(x, 1), fp.idst(x, norm="ortho")
sf.dct(A, axis=0), sf.idct(x), sf.dct(x[:1], 3), sf.dct(x), sf.dct(x, 1, norm="ortho"), sf.idct(A, axis=0, norm="ortho"), sf.dct(x, 4, 5)
sf.dst(x, norm="ortho"), sf.dst(x, 1), sf.idst(x), sf.idst(x, 4, norm="forward")
sf.dctn(A, norm="ortho"), sf.idctn(A, 1), sf.dstn(A, 1), sf.idstn(A, 1, axes=0)
"""

RANDOM = """
g = np.random.default_rng([n, 5]); g.normal(s, y), g.standard_normal(), g.random((2, 3)) * s, g.uniform(s, y), g.exponential(s, 3), g.integers(9, size=5)
g = np.random.default_rng(n); g.standard_exponential(2), g.lognormal(s, s), g.laplace(s), g.gumbel(x), g.logistic(s, s, 2), g.rayleigh(s), g.weibull(y), g.pareto(s)
g = np.random.default_rng(n); g.standard_cauchy(2), g.gamma(2.5, s), g.standard_gamma(0.5, 3), g.chisquare(3), g.standard_t(4, 2), g.beta(2, 3), g.poisson(3.5, 4), g.binomial(i, 0.3), g.geometric(0.2)
g = np.random.default_rng(n); g.shuffle(x); x, g.permutation(5), g.choice(y, 4), g.choice(6, p=q / q.sum()), g.choice(y, (2, 2), replace=False)
np.random.seed(n); np.random.normal(s, y), np.random.randn(3), np.random.rand(), np.random.random(2), np.random.random_sample(), np.random.uniform(s, 2), np.random.randint(1, 9, 4)
g = np.random.RandomState([n, 7]); g.standard_normal(3), g.standard_exponential(), g.exponential(s), g.lognormal(s), g.laplace(s), g.gumbel(s), g.logistic(s), g.poisson(s)
g = np.random.RandomState(n); g.rayleigh(s), g.weibull(s), g.pareto(s), g.standard_cauchy(), g.permutation(x), g.choice(y, 3), g.choice(6, 2, False)
g = np.random.RandomState(n); g.gamma(2.5, s, 9), g.standard_gamma([0, 0.3, 0.6, 1], (5, 4)), g.chisquare(3), g.standard_t(4, 2), g.beta([0.5, 2], 0.7, (4, 2))
g = np.random.RandomState(n); g.binomial(40 * i, 0.3), g.binomial(3, [0.0, 1.0, 0.8]), g.geometric([0.2, 0.5]), g.f(3, 4), g.negative_binomial(3, 0.4, 3), g.triangular(-s, x / 2, 1)
g = np.random.RandomState(n); g.dirichlet([1, 2.5, 0.5], 2), g.multinomial(9, [0.2, 0.5, 0.3], 3), g.multivariate_normal(v[:2], [[2, s], [s, 1]], 3), g.noncentral_chisquare([0.5, 3], 1.5)
g = np.random.default_rng(n); g.dirichlet([0.05, 0.02, 0.08], 2), g.multinomial(9, [0.5, 0.5]), g.multivariate_normal(x, S @ S.T), g.multivariate_normal(x, S @ S.T, 2, method="cholesky")
g = np.random.default_rng(n); g.f(3, 4, 2), g.negative_binomial(3, 0.4), g.triangular(0, s, 1), g.noncentral_chisquare([0.5, 3], 1.5), g.dirichlet([1, 2])
seeds = np.random.SeedSequence(n); seeds.spawn(1); np.array([np.random.default_rng(e).normal(s) for e in seeds.spawn(n)]), np.random.Generator(np.random.PCG64(n)).choice(A, 2, axis=1)
random.seed(n); random.getrandbits(40), random.Random(n).getrandbits(3), random.sample(range(9), 3), random.betavariate(2, 3)
g = np.random.default_rng(n); g.integers(-3, 9, 5, np.int32), g.integers(2**40, dtype=np.uint64), g.choice(x, 5, False, q / q.sum()), np.random.RandomState(n).randint(7, size=3, dtype=np.uint32)
random.seed(n); random.random(), random.uniform(s, 2), random.gauss(s, s), random.gauss(), random.normalvariate(s, s), random.expovariate(s), random.lognormvariate(0, s)
g = random.Random(n); g.shuffle(x); x, g.randrange(3, 2**40, 7), g.randint(1, 6), g.choice(y)
"""

LINALG = """
np.linalg.qr(A.T), np.linalg.qr(A, "r")
np.linalg.pinv(A), np.linalg.matrix_rank(A), np.linalg.cond(S), np.linalg.multi_dot((A, S, x))
np.linalg.lstsq(A.T, x), np.linalg.matrix_power(S, n + 1)
np.linalg.eig(S), np.linalg.eigvals(C)
np.linalg.eigh(C), np.linalg.eigvalsh(C, "U")
np.linalg.eigh(np.stack((C, C.T)), "U")
np.linalg.svd(C), np.linalg.svd(Z, False)
u, e, h = np.linalg.svd(Z.T); u[:, :5], e, h, abs(u[:, 5]) ** 2
np.linalg.qr(Z.T), np.linalg.qr(Z, "r"), np.linalg.slogdet(C)
sl.lu_factor(C[::-1]), sl.lu_solve(sl.lu_factor(C[::-1]), x, 2), sl.solve_triangular(C, z, "C"), sl.solve_banded((1, 2), Z[:4] + 2, x)
sl.logm(S), sl.hankel(x, v), sl.eigh_tridiagonal(x, y[1:], True, "i", (1, 2)), sl.orth(A) ** 2, sl.null_space(A) ** 2
np.linalg.solve(C, z), np.linalg.det(C), np.linalg.cholesky(C @ C.conj().T), np.linalg.svdvals(Z)
sl.solve(S, x, assume_a="sym"), sl.inv(S), sl.det(S), sl.norm(x), sl.block_diag(A, s), sl.toeplitz(x, v), sl.circulant(v)
sl.eigh(S, np.diag(y))[0], sl.eigvalsh(S), sl.svd(A, compute_uv=False), sl.svdvals(A), sl.cholesky(S @ S.T)
sl.eig(C.real)[0].real, sl.eigvals(C.real).real, sl.qr(S), sl.pinv(A), sl.lstsq(A, x[:5])[0]
sl.solve_triangular(S, x, "T", True), sl.cho_solve(sl.cho_factor(S @ S.T), A.T), sl.solve_banded((1, 2), A[:4] + 2, x)
sl.lu_factor(S - 3 * np.eye(6)), sl.lu_solve(sl.lu_factor(S[::-1]), x, 1), sl.lu_solve(sl.lu_factor(S[::-1]), x)
sl.solve_sylvester(S[:5, :5], S, A), sl.solve_continuous_lyapunov(S, S.T), sl.solve_discrete_lyapunov(S / 9, S)
sl.expm(S), sl.sqrtm(S)
"""

SIGNAL = """
sg.convolve(x, v, "same"), sg.correlate(z, w[:4], "same", "direct"), sg.fftconvolve(v, x, "valid"), sg.oaconvolve(x, v)
sg.convolve2d(A, S[:2, :3], "same", "wrap"), sg.correlate2d(A, S[:2, :4], "same")
sg.lfilter(v, y[:2], A, 0), sg.lfilter(v, y[:3], x, zi=q[:2]), sg.sosfilt([[s, 1, 2, 1, 0.5, s]], x)
sg.filtfilt(v, [3, s], A, padlen=4), sg.lfilter_zi(v[:2], y[:3])
sos = sg.butter(3, 0.3, output="sos"); sg.sosfiltfilt(sos, x, padtype="even", padlen=3), sg.sosfilt_zi(sos)
sg.cheby1(2, 1, 0.3), sg.cheby2(2, 20, [0.2, 0.4], btype="band"), sg.ellip(2, 1, 20, 0.3), sg.bessel(2, 0.3), sg.iirnotch(50, 30, fs=400), sg.firwin(5, 0.3), sg.savgol_coeffs(5, 2)
sg.windows.hann(n + 3), sg.windows.hamming(5, False), sg.windows.blackman(1, False), sg.windows.bartlett(6), sg.windows.boxcar(n), sg.get_window("hann", 6), np.bartlett(n + 3), np.kaiser(5, 3)
sg.windows.tukey(8), sg.windows.gaussian(5, 1), sg.windows.kaiser(5, 2), sg.windows.chebwin(5, 60), sg.windows.flattop(5), sg.windows.blackmanharris(5)
sg.fftconvolve(A, S[:1, :3], "valid", 1), sg.fftconvolve(A, S[:2], "same", [0]), nd.gaussian_filter(A, s, (1, n))
sg.hilbert(A, axis=0), sg.detrend(A), sg.freqz(v, y[:2], 4), sg.freqz(v, worN=x, fs=3)
sg.stft(A, s, nperseg=3), sg.spectrogram(x, nperseg=4), sg.spectrogram(z, s, ("gaussian", s), 4, 2, mode="magnitude")
sg.chirp(x, s, 2, 3), sg.chirp(x, 1, s, 2, "quadratic"), sg.chirp(x, s, 2, 3, "log", 30), sg.sawtooth(9 * x, s), sg.square(9 * x), sg.savgol_filter(A, 5, 2), sg.savgol_filter(x, 4, 2, 1, s, mode="mirror")
sg.resample(x, 4), sg.resample(A, 9, axis=1), sg.resample(z, 4), sg.resample(z, 9), nd.sobel(A, 0), nd.prewitt(x), nd.center_of_mass(A + 2)
k = np.cumsum(y); ip.CubicSpline(k, x)(9 * q), ip.CubicSpline(k[:5], A, bc_type=("natural", (2, q)))(9 * s, 1), ip.CubicSpline(k[:3], v).derivative()(y)
k = np.cumsum(y); ip.PchipInterpolator(k, x, extrapolate=False)(9 * q + 3), ip.CubicHermiteSpline(k, x, q)(A), ip.BSpline(k, v, 2)(9 * q)
ip.interp1d(x, y, fill_value="extrapolate")(A), ip.interp1d(x, y, "cubic", bounds_error=False, fill_value=(s, 2))(v), ip.RegularGridInterpolator((np.arange(5)[::-1], np.cumsum(y)), A)((3 * q, 3 + q))
sg.welch(A, s, nperseg=4), sg.periodogram(z, nfft=5, scaling="spectrum")
nd.convolve(A, S[:2, :3], mode="constant", cval=s), nd.correlate(A, S[:4, :2]), nd.convolve1d(x, y[:4], mode="wrap"), nd.correlate1d(A, v, 0, mode="mirror")
nd.gaussian_filter(A, (s, 0.9), mode="nearest"), nd.gaussian_filter1d(x, s), nd.uniform_filter(x, n), nd.uniform_filter1d(x, 3), nd.laplace(x)
nd.map_coordinates(A, [2 * y, 5 * q], order=1), nd.map_coordinates(x, 9 * A[None], order=1, mode="nearest")
si.simpson(A, x=np.cumsum(y)), si.simpson(z[:5], dx=s), si.simpson(x[:2]), si.trapezoid(x, y), si.cumulative_trapezoid(A, y[:5], axis=0, initial=0)
sd.cdist(A, S), sd.cdist(A, S, "cosine"), sd.squareform(sd.pdist(A, "sqeuclidean")), sd.pdist(A, "cityblock"), sd.squareform(S, checks=False)
"""

NUMPY = """
np.choose(i % 2, [x, s]), np.choose(i, A), np.compress(m, A, 1), np.extract(m, z), np.resize(x, (n, 4)), np.trim_zeros(i[1:] * 1.0), np.diagflat(v, 1), np.astype(i, float)
np.put(A, [1, -2], s); x.put(i[:2], v); np.place(y, m, v[:2]); np.putmask(q, m, v); A, x, y, q
np.piecewise(x, [x < 0, x > 0.5], [lambda e: e**2, s, np.sin]), np.lib.stride_tricks.sliding_window_view(A, (2, n)), np.tril_indices_from(A), np.triu_indices_from(A, 1)
np.gradient(A, np.cumsum(y[:5]), s, edge_order=2), np.gradient(z, np.cumsum(y)), np.linspace(v, s, 4), np.meshgrid(x, v, sparse=True), np.cross(A[:3], S[:3], axis=0), np.vecdot(z, Z), np.linalg.vecdot(x, A)
np.cov(Z, aweights=y), np.histogram2d(x, q, (2, 3), [[-1, 1], [0, 1]], weights=y), np.add.reduceat(A, [0, 3, 1], 1), np.lexsort((x, i)), np.polymul(x, v), np.roots(x)
np.poly(x), np.poly(z), np.poly1d(v)(z), np.poly1d(x).deriv()(s), np.poly1d(x).integ()(s), np.sinc(z), np.nansum(Z, 0), np.nanmean(z), np.corrcoef(z, w), np.sort_complex(z)
np.sum(A, 1, where=m), np.prod(x, where=m), np.max(A, 0, initial=s, where=m), np.mean(A, where=m), np.std(A, 1, where=m), np.any(A > 0, 1, where=m), np.all(x > 0, where=m), np.mean(z, where=m)
A.flat[::7] += s; A.flat[-1] = s; S.flat[i] = v[:2]; np.put_along_axis(T, i[None, :, None] % 5, s, 2); A, S, T, A.T.flat[n], sum(e * e for e in A.flat), np.array([[1, s, n], v])
b = x.view(complex); b *= c; x, y.view()
Z.view(float), np.average(A, 1, y, True), np.average(x, returned=True), sp.erfi(z), sp.dawsn(c)
P.Polynomial(v)(x), P.Chebyshev(x, [0, s])(z), P.Legendre(v)(s), P.Hermite(v)(s), P.HermiteE(v)(s), P.Laguerre(v)(s), P.polynomial.polyder(x, n)
P.polynomial.polyfit(x, y, 1, w=q), P.chebyshev.chebfit(x, y, n), P.legendre.legfit(x, y, n)
P.hermite.hermfit(x, y, n), P.hermite_e.hermefit(x, y, n), P.laguerre.lagfit(x, y, n)
np.sort(z), Z.argsort(0), np.max(z), Z.min(1), np.argmax(Z, 0), np.argmin(z), np.real_if_close(z) * 1j, np.real_if_close(z * z.conj()) * 1j
np.emath.sqrt(x) * c, np.emath.log(s) * c, np.emath.log2(z), np.emath.log10(-s) * c, np.emath.arcsin(3 * s) * c, np.emath.arccos(x) * c, np.emath.arctanh(x) * c
P.polynomial.polyval(z, v), P.chebyshev.chebval(x, A), P.legendre.legval(s, x), P.hermite.hermval(x, y), P.hermite_e.hermeval(x, v), P.laguerre.lagval(x, y)
P.polynomial.polyvander(x, n), P.chebyshev.chebvander(x, 3), P.legendre.legvander(x, 3), P.hermite.hermvander(x, 3), P.hermite_e.hermevander(x, 1), P.laguerre.lagvander(s, 3)
P.chebyshev.chebgauss(3), P.legendre.leggauss(5), P.hermite.hermgauss(3), P.hermite_e.hermegauss(3), P.laguerre.laggauss(3)
np.seterr(over="warn"); np.set_printoptions(); np.array(A.tolist()), np.fromiter((e * j[0] for j, e in np.ndenumerate(x)), float), operator.attrgetter("T.shape")(A)
np.unique(i, True, True, True), np.unique(A > 0, axis=1, return_inverse=True), np.median(A, 0, keepdims=True), np.interp(9 * x, y, q, period=2)
np.split(x, 2), np.array_split(x, 4), np.hsplit(A, [1, n]), np.vsplit(S, 3), np.dsplit(T, [1]), np.atleast_3d(x), np.dstack((x, y))
np.block([[A, A], [x, y]]), np.delete(A, [0, n], 1), np.delete(x, -1), np.insert(x, [4, 1], s), np.insert(A, n, x, 0)
np.rot90(A), np.rollaxis(T, 2), np.matrix_transpose(T), np.linalg.matrix_transpose(A), A.mT, np.broadcast_arrays(x, A), np.select([m, x > 0], [x, y], s)
np.copyto(x, y, where=m); x, np.take_along_axis(A, np.argsort(A), 1), np.r_[s, x, 0:1:3j], np.c_[x, y], np.mgrid[0:n, 0:1:3j], np.ogrid[:n, 1:4], x[np.s_[1:]]
np.indices((n, 3)), np.tril_indices(3), np.triu_indices(n, 1), np.diag_indices(n), np.diag_indices_from(S), np.ravel_multi_index((i, i), (5, 6))
np.fromfunction(lambda j, k: j * s + k, (2, 3)), np.apply_along_axis(lambda e: e[:2] ** 2, 0, A), np.vectorize(lambda a, b: a * b if a > 0 else b)(x, s)
x[0][()], x[1][..., None], np.isscalar(s), np.isscalar(x), np.asanyarray(x), x.itemsize, x.nbytes, np.real_if_close(x), np.asfortranarray(A), np.geomspace(s, 3, 4)
np.zeros((2, 3), order="F"), np.array(x, copy=None, ndmin=2), np.array(A, order="F"), A.reshape(3, 10, order="F"), A.flatten("F"), np.asarray(A.T, order="C")
a = x * 2; b = a; a.shape = 2, -1; b, np.vander(v), np.polyder(x, n), np.polyint(v), np.polyadd(x, v), np.polysub(v, x), np.polyfit(x, y, 2, w=q)
np.percentile(A, [30, 75], 0), np.quantile(x, s), np.nanpercentile(x, 10), np.nanquantile(A, 0.3, 1, keepdims=True), np.nanmedian(x)
np.partition(x, n)[n], np.argpartition(x, n)[n], np.digitize(x, [-0.5, 0.1]), np.union1d(i, [7]), np.intersect1d(i, [3, 9]), np.setdiff1d(i, [3]), np.setxor1d(i, [3, 9])
a = np.where(m, x, np.nan); np.nanprod(a), np.nancumsum(a), np.nancumprod(a), np.nanvar(a), np.nanstd(a, ddof=1), np.nanargmin(a), np.nanargmax(a), np.isposinf(a), np.isneginf(a)
np.unwrap(9 * x), np.hanning(5), np.hamming(n), np.blackman(6), np.diff(x, prepend=s), np.ediff1d(A)
operator.add(x, s), operator.sub(s, n), operator.mul(x, y), operator.truediv(x, y), operator.floordiv(i, n), operator.mod(x, s), operator.pow(s, n), operator.matmul(A, x), operator.neg(s), operator.pos(s), operator.abs(x)
operator.and_(i, n), operator.or_(i, n), operator.xor(i, n), operator.lshift(i, n), operator.rshift(i, n), operator.invert(i), operator.not_(n), operator.index(n), operator.getitem(i, n), operator.itemgetter(1, 0)(i)
operator.lt(i, n), operator.le(i, n), operator.gt(i, n), operator.ge(i, n), operator.eq(i, n), operator.ne(i, n)
np.all(m), np.any(m), np.amax(A, 0), np.amin(A), np.max(A), np.min(A, 1), np.sum(A, 0), np.prod(y), np.ptp(x)
A.all(), A.any(), A.max(0), A.min(), A.sum(), A.prod(0), A.mean(1), A.std(), A.var(0), A.argmax(), A.argmin(0)
np.mean(A), np.std(A, 0), np.var(A), np.average(x, weights=y), np.argmax(x), np.argmin(x), np.count_nonzero(i)
np.nansum(A), np.nanmean(A, 0), np.nanmin(x), np.nanmax(x), np.nan_to_num(x), np.median(x)
np.allclose(x, y), np.isclose(x, x), np.array_equal(x, y), np.clip(x, -0.5, 0.5), x.clip(0), np.sinc(x), np.round(x, 1), np.around(x), x.round()
np.cov(A), np.corrcoef(x, y), np.bincount(i, x), np.histogram(x, 3, (-1, 1), weights=y)
np.sort(x), np.argsort(x), x.argsort(), np.unique(i), np.searchsorted(np.arange(4), y), np.arange(4).searchsorted(s)
x.sort(); y.fill(s); np.fill_diagonal(S, q); np.add.at(q, i, s); x, y, S, q
np.nonzero(i), i.nonzero(), np.flatnonzero(m), np.argwhere(m), np.where(m, x, y), np.isin(i, (1, 2)), np.unravel_index(i, (2, 3))
np.interp(x, np.linspace(-1, 1, 6), y), np.convolve(x, v), np.correlate(x, v), np.trapezoid(x, y), np.gradient(A), np.polyval(v, x)
np.cumsum(A, 1), np.cumprod(x), x.cumsum(), x.cumprod(), np.diff(A), np.maximum.accumulate(x), np.hypot.reduce(A), np.subtract.outer(x, v)
np.arange(s, 3), np.logspace(s, 1, 3), np.eye(3), np.identity(n), np.tri(3), np.tril(A), np.triu(A, 1), np.meshgrid(x, v), A[np.ix_(i, i)]
np.zeros(n), np.ones(n), np.full(n, s), np.zeros_like(x), np.ones_like(x), np.full_like(x, s), np.empty(0), np.empty_like(x[:0]), np.ndarray(0)
np.array([s, n]), np.asarray(x), np.ascontiguousarray(A.T), np.copy(x), x.copy(), x.astype(int), x[:1].item(), A.flatten(), A.ravel(), np.ravel(A)
np.shape(A), np.ndim(A), np.size(A), A.shape, A.ndim, A.size, np.broadcast_shapes(A.shape, (1, 1, 6)), sum(j + k for j, k in np.ndindex(n, 3))
np.finfo(x.dtype).eps, np.iinfo(np.dtype(int)).max, np.issubdtype(np.result_type(x, i), np.floating)
np.reshape(A, -1), A.reshape(3, -1), np.transpose(T, (1, 0, 2)), A.transpose(), A.T, np.swapaxes(T, 0, 1), T.swapaxes(1, 2), np.moveaxis(T, 0, 2)
np.flip(A), np.fliplr(A), np.flipud(A), np.expand_dims(x, 0), np.squeeze(x[None]), x[None].squeeze(), np.atleast_1d(s), np.atleast_2d(x), np.broadcast_to(x, (2, 6))
np.concatenate((x, v)), np.stack((x, y)), np.hstack((x, s)), np.vstack((A, x)), np.column_stack((x, y)), np.append(x, s)
np.roll(A, n), np.repeat(v, 2), v.repeat(n), np.tile(v, 2), np.pad(v, 2, "reflect"), np.take(x, i), x.take(i)
np.diag(v), np.diagonal(A, 1), A.diagonal(), np.trace(A), A.trace(), np.linalg.trace(S), np.outer(x, v), np.kron(v, x), np.cross(v, x[:3]), np.linalg.cross(v, y[:3])
np.dot(A, x), A.dot(S), np.matmul(A, S), np.linalg.matmul(x, S), np.inner(x, y), np.vdot(x, y), np.tensordot(A, T, 2), np.einsum("ij,j", A, x)
np.linalg.solve(S, x), np.linalg.inv(S), np.linalg.det(S), np.linalg.slogdet(S), np.linalg.norm(A)
np.linalg.cholesky(S @ S.T), np.linalg.eigvalsh(S), np.linalg.eigh(S)[1] ** 2
operator.imatmul(S, S.copy()), np.linalg.svdvals(A), np.linalg.svd(A, False)[0] ** 2
"""

SPECIAL_UFUNCS = grouped([*special_ufuncs()], 8)
CALLS = [
    *lines(COMPLEX, FOURIER, SPECIAL, LINALG, RANDOM, SIGNAL, NUMPY),
    *SPECIAL_UFUNCS,
    *distributions(),
    *grouped([*complex_ufuncs()], 5),
    *grouped([*numpy_ufuncs()], 12),
]
# The slopes and the rules that are stated in the library. All else is made of these.
SECOND_ORDER = [
    *SPECIAL_UFUNCS,
    "np.fft.ifft(z), np.fft.irfft(np.fft.rfft(x) ** 2)",
    "sl.solve_banded((1, 2), A[:4] + 2, x)",
    "np.linalg.qr(A.T)",
    "np.linalg.pinv(A)",
    "sl.expm(S), sl.sqrtm(S)",
    "np.linalg.eigh(C)",
    "sp.erf(z), sp.jv(1.5, z), sp.wofz(z)",
]
