"""Library functions that emit IR themselves. Importing this registers them.

Of scalars: `numbers` and `elementary`. Of arrays: `arrays`, `views`, `reductions` and `linalg`. Of
the rest: `complexes`, `structured`, `iterables`, `objects` and `kernels`.
The library's own: `natives`, `rolling`, `staging` and `stand_ins`.
NumPy's oddities: `special_objects` and `shape_assignment`.
"""

from retrograd.frontend.intrinsics import (
    arrays,
    complexes,
    elementary,
    iterables,
    kernels,
    linalg,
    natives,
    numbers,
    objects,
    reductions,
    rolling,
    shape_assignment,
    special_objects,
    staging,
    stand_ins,
    structured,
    views,
)

__all__ = [
    "arrays",
    "complexes",
    "elementary",
    "iterables",
    "kernels",
    "linalg",
    "natives",
    "numbers",
    "objects",
    "reductions",
    "rolling",
    "shape_assignment",
    "special_objects",
    "staging",
    "stand_ins",
    "structured",
    "views",
]
