"""The native routines beneath `scipy.stats`, as formulas of functions that have rules."""

from typing import Any

import numpy as np
from scipy import special, stats
from scipy.special import _ufuncs as native
from scipy.stats import _stats_py

from retrograd.interpreted.calls import call
from retrograd.interpreted.conversions import asarray
from retrograd.interpreted.graph import plain
from retrograd.interpreted.reach import stripped
from retrograd.interpreted.registry import rule
from retrograd.interpreted.rules.equations import with_value
from retrograd.interpreted.rules.numpy.ufuncs import valued


def _beta(x: Any, a: Any, b: Any) -> Any:
    return np.exp(special.xlogy(a - 1, x) + special.xlog1py(b - 1, -x) - special.betaln(a, b))


_FORMULAS: dict[str, Any] = {
    "_beta_pdf": _beta,
    "_beta_ppf": lambda q, a, b: special.betaincinv(a, b, q),
    "_binom_pmf": lambda k, n, p: _beta(p, k + 1, n - k + 1) / (n + 1),
    "_binom_cdf": lambda k, n, p: special.betaincc(k + 1, n - k, p),
    "_binom_sf": lambda k, n, p: special.betainc(k + 1, n - k, p),
    "_nbinom_pmf": lambda k, n, p: _beta(p, n, k + 1) * p / (n + k),
    "_nbinom_cdf": lambda k, n, p: special.betainc(n, k + 1, p),
    "_nbinom_sf": lambda k, n, p: special.betaincc(n, k + 1, p),
    "_nbinom_mean": lambda n, p: n * (1 - p) / p,
    "_nbinom_variance": lambda n, p: n * (1 - p) / p**2,
    "_cauchy_ppf": lambda q, loc, scale: loc + scale * np.tan(np.pi * (q - 0.5)),
    "_cauchy_isf": lambda q, loc, scale: loc - scale * np.tan(np.pi * (q - 0.5)),
    "_skewnorm_cdf": lambda x, loc, scale, a: (
        special.ndtr(z := (x - loc) / scale) - 2 * special.owens_t(z, a)
    ),
    "chdtr": lambda v, x: special.gammainc(v / 2, x / 2),
    "chdtrc": lambda v, x: special.gammaincc(v / 2, x / 2),
    "chdtri": lambda v, p: 2 * special.gammainccinv(v / 2, p),
    "pdtr": lambda k, m: special.gammaincc(np.floor(k) + 1, m),
    "pdtrc": lambda k, m: special.gammainc(np.floor(k) + 1, m),
    "fdtr": lambda m, n, x: special.betainc(m / 2, n / 2, m * x / (n + m * x)),
    "fdtrc": lambda m, n, x: special.betaincc(m / 2, n / 2, m * x / (n + m * x)),
}
for _name, _formula in _FORMULAS.items():
    if hasattr(native, _name):
        valued(getattr(native, _name), _formula)


@rule(_stats_py._cdf_distance)
def _between_cdfs(p: Any, u: Any, v: Any, u_weights: Any = None, v_weights: Any = None) -> Any:
    """SciPy counts tied values together, and so gives one of them the slope of all."""
    value = _stats_py._cdf_distance(*stripped((p, u, v, u_weights, v_weights)))
    first, second = (
        np.ones(len(x)) if weights is None else asarray(weights)
        for x, weights in ((u, u_weights), (v, v_weights))
    )
    points = np.concatenate([asarray(u, float), asarray(v, float)])
    order = np.argsort(plain(points), kind="stable")
    excess = np.concatenate([first / first.sum(), -second / second.sum()])[order].cumsum()[:-1]
    return with_value(value, (abs(excess) ** p @ np.diff(points[order])) ** (1 / p))


@rule(stats.gaussian_kde.logpdf)
def _log_density(self: Any, x: Any) -> Any:
    points, factor = np.atleast_2d(asarray(x)), asarray(self.cho_cov)
    points = points if len(points) == self.d else points.reshape(self.d, 1)
    data, points = (call(np.linalg.solve, factor, each) for each in (self.dataset, points))
    squares = ((data[:, :, None] - points[:, None]) ** 2).sum(0)
    total = call(special.logsumexp, -squares / 2, 0, asarray(self.weights)[:, None])
    return total - np.log(factor.diagonal()).sum() - self.d * np.log(2 * np.pi) / 2


rule(stats.gaussian_kde.evaluate)(lambda self, points: np.exp(_log_density(self, points)))
