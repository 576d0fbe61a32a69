"""Library functions that emit IR themselves. Importing this registers them.

`python`, `numpy` and `numba` go by where the function is from. `elementary` serves both `math` and
NumPy, as `linalg` does NumPy and SciPy. `complexes` restates any of them on two parts, and
`kernels` has the loop markers of a GPU. The library's own are `natives`, `staging` and `stand_ins`.
"""

from retrograd.frontend.intrinsics import (
    complexes,
    elementary,
    kernels,
    linalg,
    natives,
    numba,
    numpy,
    python,
    staging,
    stand_ins,
)

__all__ = [
    "complexes",
    "elementary",
    "kernels",
    "linalg",
    "natives",
    "numba",
    "numpy",
    "python",
    "staging",
    "stand_ins",
]
