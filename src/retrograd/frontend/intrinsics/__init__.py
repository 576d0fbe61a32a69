"""Library functions that emit IR themselves. Importing this registers them."""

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
