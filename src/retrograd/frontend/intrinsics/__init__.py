"""Library functions that emit IR themselves. Importing this registers them.

Of scalars: `numbers` and `elementary`. Of arrays: `arrays`, `views`, `reductions` and `linalg`. Of
the rest: `iterables`, `objects` and `kernels`.
"""

from retrograd.frontend.intrinsics import (
    arrays,
    elementary,
    iterables,
    kernels,
    linalg,
    numbers,
    objects,
    reductions,
    views,
)

__all__ = [
    "arrays",
    "elementary",
    "iterables",
    "kernels",
    "linalg",
    "numbers",
    "objects",
    "reductions",
    "views",
]
