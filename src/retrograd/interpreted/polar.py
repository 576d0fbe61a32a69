"""Warns where a derivative is lost at the origin of polar coordinates.

There a radius has the slope zero, and the angle's infinite slope is absorbed. That is right only if
the radius's adjoint is zero whatever the angle, as it is in `r**2 * cos(2 * t)` or under a mask.
"""

from typing import Any

import numpy as np

from retrograd.autodiff.special.polar import AT_ORIGIN
from retrograd.interpreted.graph import RESULT, Array, is_active, plain, record, underlying
from retrograd.interpreted.runs import running, user_position
from retrograd.interpreted.sweeps import TooShallow, along_seed


def _own(value: Any) -> Any:
    return np.array(plain(value)) if type(value) is Array else plain(value)


def angle(found: Any, y: Any, x: Any) -> Any:
    """What `atan2` has given. The run notes it, if any of its points is at the origin."""
    at_origin = (plain(y) == 0) & (plain(x) == 0)
    if (run := running()) is None or not is_active(found) or not np.any(at_origin):
        return found
    found = record(_own(found), (found,), lambda adjoint: (adjoint,))
    run.angles.append((underlying(found), at_origin, user_position()))
    return found


def radius(found: Any) -> Any:
    """A length, which may turn out to belong with such an angle."""
    if (run := running()) is None or not is_active(found) or np.all(plain(found)):
        return found
    is_zero, is_curved, run.has_radii = plain(found) == 0, run.order > 1, True

    def pull(adjoint: Any, own: Any) -> tuple[Any]:
        for node, at_origin, at in run.angles:
            if np.shape(at_origin) != np.shape(is_zero) or not np.any(both := at_origin & is_zero):
                continue
            if not is_active(own):
                raise TooShallow
            turning = along_seed(adjoint, both, node)
            if turning is not None and (now := running()):
                slopes = (np.any(both & (plain(each) != 0)) for each in (adjoint, turning))
                if is_curved or any(slopes):
                    now.doubts[at] = AT_ORIGIN
        return (adjoint,)

    return record(_own(found), (found,), pull, RESULT)


def output(found: Any) -> Any:
    """A result of the call. Only a deep sweep goes on to a radius whose adjoint is zero."""
    if (run := running()) is None or not (run.angles and run.has_radii and is_active(found)):
        return found

    def pull(adjoint: Any, own: Any) -> tuple[Any]:
        if not is_active(own):
            raise TooShallow
        return (adjoint,)

    return record(_own(found), (found,), pull, RESULT)
