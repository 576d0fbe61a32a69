"""Writes calls of SciPy and of NumPy's linear algebra, on views, and overwrites what they read."""

import random
from dataclasses import replace

from fuzzing.samples import DERIVATIVES, Sample
from fuzzing.writers.contexts import sometimes_within
from fuzzing.writers.grammar import Grammar, parse

# `S` is positive definite, `R` is regular, and `p` lies between 0 and 1.
RULES = parse("""
arguments:
    n = $size; A = $layout
size:
    2 | 3 | 4 | draw.int(5, 8) | draw.int(5, 8) | draw.int(9, 14)
layout:
    draw.floats(n, n) | draw.floats(n, n).T | draw.floats(n, 2 * n)[::-1, ::2]
vector:
    x | x[::-1] | A[0] | A[:, 1] | p
matrix:
    A | A.T | A[::-1] | R | np.outer(x, p)
side:
    $vector | $matrix | A[:, :1] | A[:, 1:]
flag:
    True | False
axis:
    0 | 1 | -1
call:
    $linear | $linear | $filter | $filter | $special | $statistic
linear:
    linalg.solve(R, $side, transposed=$flag) | linalg.solve(S, $side, assume_a='pos')
    | linalg.cho_solve(linalg.cho_factor(S, lower=$flag), $side) | linalg.cholesky(S, lower=$flag)
    | linalg.lu_solve(linalg.lu_factor(R[::-1]), $side, trans=$trans) | linalg.expm($matrix / n)
    | linalg.solve_triangular(R, $side, trans=$trans, lower=$flag, unit_diagonal=$flag)
    | linalg.solve_banded((1, 1), np.stack((x, 4 + p, A[0])), $side) | linalg.sqrtm(S)
    | linalg.logm(S) | linalg.eigh($matrix + S, S, eigvals_only=True, lower=$flag)
    | linalg.solve_sylvester(R, S, $matrix) | linalg.solve_continuous_lyapunov(R, $matrix)
    | linalg.solve_discrete_lyapunov(A / (2 * n), S) | linalg.toeplitz($vector, $vector)
    | np.linalg.lstsq(R[:, 1:], $side)[0] | np.linalg.pinv(R[1:]) | np.linalg.qr(R[:, 1:])[$trans]
    | np.linalg.matrix_power($matrix / n, 3) | np.linalg.solve(np.stack((R, S)), $matrix)
    | np.linalg.slogdet(R[::-1])[1] * x | np.linalg.inv(np.stack((R, S))) | $matrix @ $side
    | np.einsum('ij,kj,k->ik', $matrix, $matrix, $vector) | np.tensordot($matrix, $side, (0, 0))
    | np.sort(np.abs(np.linalg.eigvals(R))) | linalg.eigh_tridiagonal(x, 1 + p[1:])[0]
    | np.stack((A, S)) @ $side | A.T @ A | np.polyfit(np.arange(n) + p, $vector, 1)
trans:
    0 | 1
filter:
    signal.$convolution($vector, $vector[1:], '$extent')
    | signal.$convolution($matrix, A[:2], '$extent')
    | signal.convolve2d($matrix, A[:2, :2], '$extent', '$boundary')
    | signal.correlate2d($matrix, A[1:], '$extent') | signal.detrend($matrix, $axis)
    | signal.lfilter(x[:2], np.array([1 + a, 0.3 * p[0]]), $matrix, $axis)
    | signal.lfilter(p[:2], np.array([1.0, 0.5 * a]), $vector, zi=x[:1])[$trans]
    | signal.filtfilt(p[:2], np.array([1.0, 0.5 * a]), $vector, padlen=1)
    | signal.hilbert($matrix, axis=$axis).imag | signal.periodogram($vector, 1 + a)[1]
    | ndimage.$kernel($matrix, A[:2, :3], mode='$edge') | ndimage.laplace($matrix, mode='$edge')
    | ndimage.$kernel_1d($matrix, $vector, $axis, mode='$edge', cval=0.3)
    | ndimage.gaussian_filter($matrix, 0.8, mode='$edge') | ndimage.uniform_filter($matrix, 2)
    | ndimage.map_coordinates($matrix, np.stack((p * (n - 1), p[::-1])), order=1)
    | fft.$cosine($matrix, $sort, axis=$axis, norm='$norm')
    | fft.irfft2(fft.rfft2($matrix) ** 2) / n
    | integrate.simpson($matrix, x=np.cumsum(1 + p), axis=$axis)
    | np.gradient($vector, np.cumsum(1 + p))
    | integrate.cumulative_trapezoid($matrix, np.cumsum(p), axis=$axis, initial=0)
    | np.interp($vector, np.cumsum(p) - 1, $vector) | np.quantile($matrix, 0.37, axis=$axis)
    | distance.cdist(A, R, '$metric') | distance.pdist(R, '$metric')
convolution:
    convolve | correlate | fftconvolve
extent:
    full | same | valid
boundary:
    fill | wrap | symm
kernel:
    convolve | correlate
kernel_1d:
    convolve1d | correlate1d
edge:
    reflect | constant | nearest | mirror | wrap
cosine:
    dct | idct | dst | idst
sort:
    1 | 2 | 3 | 4
norm:
    backward | ortho | forward
metric:
    euclidean | sqeuclidean | cityblock | cosine
special:
    special.$anywhere($side) | special.$positive(p + a) | special.$fractional(p)
    | special.$paired(1 + p, a + p[::-1]) | special.$bessel(1.5, 2 * p)
    | special.betainc(1 + a, 2 + x, p)
    | special.$soft($matrix, axis=$axis) | special.logsumexp($matrix, $axis, b=p)
    | special.$polynomial(3, $side) | special.hyp1f1(0.5, 1.5, $vector)
anywhere:
    expit | log_expit | erf | erfc | erfcx | erfi | ndtr | log_ndtr | dawsn | exprel | i0 | i1e | j0
    | j1 | cosm1 | rgamma | softplus
positive:
    gamma | gammaln | digamma | entr | k0 | k1e | y0 | y1 | exp1 | expi
fractional:
    logit | ndtri | erfinv | erfcinv | ellipk | ellipe
paired:
    beta | betaln | xlogy | xlog1py | rel_entr | kl_div | gammainc | gammaincc | boxcox | poch
    | binom | huber | pseudo_huber | owens_t | stdtr
bessel:
    jv | yv | iv | kv | ive | kve
soft:
    softmax | log_softmax | logsumexp
polynomial:
    eval_legendre | eval_chebyt | eval_hermite | eval_laguerre | spherical_jn
statistic:
    stats.$plain.$method(p, -0.1 * a, 1 + p[::-1]) | stats.$shaped.$method(p, 2 + x, scale=0.5 + a)
    | stats.$counted | stats.multivariate_normal.logpdf($matrix, x, S)
    | stats.entropy(p, p[::-1]) * x
    | stats.$moment(R, axis=$axis) | stats.beta.$method(p, 2 + x, 1 + a)
plain:
    norm | cauchy | expon | gumbel_r | halfnorm | halfcauchy | laplace | logistic | rayleigh
    | uniform
shaped:
    gamma | chi2 | invgamma | lognorm | t | weibull_min
counted:
    poisson.logpmf(np.arange(n), 1 + p) | binom.cdf(np.arange(n), 20, p) | nbinom.pmf(2, 2 + x, p)
method:
    pdf | logpdf | cdf | logcdf | sf | logsf | ppf
moment:
    zscore | skew | kurtosis | sem
overwrite:
    pass | A *= np.cos(x) | x[:] = np.sin(x + np.mean(out)) | A[0] = np.mean(np.sin(out))
step:
    $operands; out = $call; $overwrite; total += np.mean(np.sin(out))
operands:
    S = A @ A.T / n + np.eye(n); R = np.sin(A) + np.diag(n + np.arange(n)); p = 0.5 + np.sin(x) / 3
body:
    $step | $step | $step | for _ in range(k):  # keep{$step}
""")
PROGRAM = """
import numpy as np
from scipy import fft, integrate, linalg, ndimage, signal, special, stats
from scipy.spatial import distance
def arguments(draw): {$arguments; return A, draw.floats(n), draw.float(), draw.int(1, 4)}
def program(A, x, a, k): {n, total = len(x), 0.0; $body; return total + x @ A[0], out}
"""


def draw(seed):
    rng = random.Random(seed)
    wrt = tuple(k for k in range(3) if rng.random() < 0.8) or (0,)
    sample = Sample(seed, "", wrt=wrt, calls=2).varied(jit=4, **DERIVATIVES)
    return sometimes_within(replace(sample, source=Grammar(rng, RULES).source(PROGRAM, 0)))
