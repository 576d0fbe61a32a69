"""NumPy's functions that emit IR.

`arrays` makes them, `views` and `rolling` rearrange them, and `reductions` reduces them. NumPy's
oddities are `structured` arrays, `special_objects` such as `np.r_`, and `shape_assignment`.
"""

from retrograd.frontend.intrinsics.numpy import (
    arrays,
    reductions,
    rolling,
    shape_assignment,
    special_objects,
    structured,
    views,
)

__all__ = [
    "arrays",
    "reductions",
    "rolling",
    "shape_assignment",
    "special_objects",
    "structured",
    "views",
]
