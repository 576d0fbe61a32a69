"""Library functions that emit IR themselves. Importing this registers them."""

from retrograd.frontend.emitters import (
    arrays,
    elementary,
    iterables,
    kernels,
    numbers,
    objects,
    reductions,
)

__all__ = ["arrays", "elementary", "iterables", "kernels", "numbers", "objects", "reductions"]
