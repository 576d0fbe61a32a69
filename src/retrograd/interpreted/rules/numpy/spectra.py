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

_SECOND = "a second derivative uses the vectors of repeated eigenvalues"
_HINT = "perturb the matrix, or use a function of it as a whole, such as scipy.linalg.expm"


def repeats(values: Any) -> Any:
    """For each two of the plain values, whether they count as equal."""
    if not values.size:
        return np.zeros(values.shape + values.shape[-1:], bool)
    gap = least_gap(values.reshape(-1, values.shape[-1])[0], 1)
    margins = 2.5 * gap * abs(values) + _noise(values)
    allowed = np.maximum(margins[..., None, :], margins[..., None])
    return (abs(values[..., None, :] - values[..., None]) <= allowed) & ~np.eye(
        values.shape[-1], dtype=bool
    )


def with_limits(a: Any, values: Any, left: Any, right: Any = None) -> tuple[Any, Any, Any]:
    """The factors of `a = left * values @ right.conj().T`. With no `right`, `a` is Hermitian."""
    run, n = running(), values.shape[-1]
    equal, is_singular = repeats(plain(values)), right is not None
    vanish = is_singular & (plain(values) <= _noise(plain(values)))
    is_oblong = a.shape[-1] != a.shape[-2]
    if run is None or not (is_active(a) and (equal.any() or (is_oblong and vanish.any()))):
        return values, left, right
    is_second = run.order - run.has_repeats > 1
    run.order, run.has_repeats = run.order + (not run.has_repeats), True
    u, v = (np.array(plain(each))[..., :n] for each in (left, right if is_singular else left))
    moved = with_value(np.zeros_like(plain(a)), a)
    change = u.mT.conj() @ moved @ v
    even, odd = (change + change.mT.conj()) / 2, (change - change.mT.conj()) / 2
    drift = np.arange(1.0, n + 1) * (equal.any(-1) | vanish)
    columns, rows, vanish = drift[..., None, :], drift[..., None], vanish[..., None, :]
    gaps = np.where(equal, columns - rows, np.inf)
    # What each angle is a quotient of: two turns within the spans, and one out of each.
    quotients = [(even, gaps)]
    if is_singular:
        sizes = np.where(vanish, columns, np.inf)
        quotients += [
            (odd, sizes + sizes.mT),
            (moved @ v - u @ change, sizes),
            (moved.mT.conj() @ u - v @ change.mT.conj(), sizes),
        ]

    def pull(adjoints: dict[int, Any], own: Any) -> list[Any]:
        by_values, is_turned = adjoints.get(0), adjoints.keys() > {0}
        without_limits = [by_values, None, *(None for _ in quotients)]
        if by_values is None or not (is_turned or is_second):
            return without_limits
        if is_turned and is_second and np.any(plain(adjoints.get(1, 0)) * equal):
            raise refusal(_SECOND, _HINT)
        if not is_active(own):
            if is_second:
                return without_limits
            raise TooShallow
        bent, *turns = (along_seed(by_values, drift, each) for each in nodes)
        if is_second and turns[0] is not None:
            raise refusal(_SECOND, _HINT)
        curvature = None if bent is None else (bent[..., None, :] - bent[..., None]) / gaps / 2
        return [by_values, curvature, *map(_over, turns, (size for _, size in quotients))]

    changes = [each for each, _ in quotients]
    made = record_all(
        [np.array(plain(values)), *(np.zeros_like(plain(each)) for each in changes)],
        [values, (even * even.conj()).real, *changes],
        pull,
        values,
    )
    nodes, (values, turn, *others) = list(map(underlying, made)), made
    if not is_singular:
        return values, left + u @ turn, None
    spin, out_of_u, out_of_v = others
    left = _turned(left, u @ (turn + spin) + out_of_u)
    return values, left, _turned(right, v @ (turn - spin) + out_of_v)


def _noise(values: Any) -> Any:
    return np.apply_along_axis(rounding_noise, -1, values)[..., None] if values.size else 0


def _over(adjoint: Any, sizes: Any) -> Any:
    return None if adjoint is None else adjoint / sizes


def _turned(vectors: Any, change: Any) -> Any:
    """Any further vectors stay at right angles to the first, with no turn of their own."""
    first, further = vectors[..., : change.shape[-1]], vectors[..., change.shape[-1] :]
    tilt = plain(first).copy() @ (change.mT.conj() @ plain(further).copy())
    return np.concatenate([first + change, further - tilt], -1)
