"""What the derivatives of `eigh` and `svd` leave out at ties; see Note [Repeated values].

Such vectors turn into each other by the angle `P[i, j] / (w[j] - w[i])`, for the change `P` of the
matrix in their basis. The adjoint of that angle vanishes with the gap, so the quotient is taken
in the limit, as the values drift apart.
"""

from typing import Any

import numpy as np

from retrograd.interpreted.graph import is_active, plain, record_all, underlying
from retrograd.interpreted.rules.equations import with_value
from retrograd.interpreted.runs import refusal, running
from retrograd.interpreted.sweeps import TooShallow, along_seed
from retrograd.library.linalg.spectra import least_gap, rounding_noise

_HINT = "perturb the matrix, or use a function of it as a whole, such as scipy.linalg.expm"


def repeats(values: Any) -> Any:
    """For each two of the plain values, whether they count as equal."""
    if not values.size:
        return np.zeros(values.shape + values.shape[-1:], bool)
    noise = np.apply_along_axis(rounding_noise, -1, values)[..., None]
    margins = 2.5 * least_gap(values.reshape(-1, values.shape[-1])[0], 1) * abs(values) + noise
    allowed = np.maximum(margins[..., None, :], margins[..., None])
    return (abs(values[..., None, :] - values[..., None]) <= allowed) & ~np.eye(
        values.shape[-1], dtype=bool
    )


def with_limits(a: Any, values: Any, left: Any, right: Any = None) -> tuple[Any, Any, Any]:
    """For `a = left * values @ right.conj().T`. With no `right`, `a` is Hermitian."""
    run, n = running(), values.shape[-1]
    equal, is_singular = repeats(plain(values)), right is not None
    if run is None or not (equal.any() and is_active(a)):
        return values, left, right
    is_second = run.order - run.has_repeats > 1
    run.order, run.has_repeats = run.order + (not run.has_repeats), True
    u, v = (np.array(plain(each))[..., :n] for each in (left, right if is_singular else left))
    change = with_value(np.zeros(equal.shape, u.dtype), u.mT.conj() @ a @ v)
    even, odd = (change + change.mT.conj()) / 2, (change - change.mT.conj()) / 2
    drift = np.broadcast_to(np.arange(1.0, n + 1), values.shape) * equal.any(-1)
    gaps = np.where(equal, drift[..., None, :] - drift[..., None], np.inf)
    vanish = (
        equal & is_singular & (plain(values) <= rounding_noise(np.ravel(plain(values))))[..., None]
    )
    sums = np.where(vanish, drift[..., None, :] + drift[..., None], np.inf)

    def pull(adjoints: dict[int, Any], own: Any) -> list[Any]:
        by_values, is_turned = adjoints.get(0), adjoints.keys() > {0}
        if by_values is None or not (is_turned or is_second):
            return [by_values, None, None, None]
        if is_turned and is_second and np.any(plain(adjoints.get(1, 0)) * equal):
            raise refusal("a second derivative uses the vectors of repeated eigenvalues", _HINT)
        if not is_active(own):
            if is_second:
                return [by_values, None, None, None]
            raise TooShallow
        turn, spin, moved = (along_seed(by_values, drift, each) for each in nodes[1:] + nodes[:1])
        if is_second and turn is not None:
            raise refusal("a second derivative uses the vectors of repeated eigenvalues", _HINT)
        curvature = None if moved is None else (moved[..., None, :] - moved[..., None]) / gaps / 2
        return [by_values, _over(turn, gaps), _over(spin, sums), curvature]

    made = record_all(
        [np.array(plain(values)), np.zeros_like(plain(change)), np.zeros_like(plain(change))],
        [values, even, odd, (even * even.conj()).real],
        pull,
        values,
    )
    nodes, (values, turn, spin) = list(map(underlying, made)), made
    if not is_singular:
        return values, left + u @ turn, None
    return values, _turned(left, u @ (turn + spin)), _turned(right, v @ (turn - spin))


def _over(adjoint: Any, sizes: Any) -> Any:
    return None if adjoint is None else adjoint / sizes


def _turned(vectors: Any, change: Any) -> Any:
    n = change.shape[-1]
    return np.concatenate([vectors[..., :n] + change, vectors[..., n:]], -1)
