"""Linear algebra. Static extents unroll into registers, and the rest goes to BLAS and LAPACK.

It is written with `tools`. Products: `gemm`, `contractions`, `vectors` and `norms`. Factors:
`solving` (`elimination` if static), `cholesky`, and `eigen` and `svd` (`jacobi` if static), whose
repeated values are in `spectra`. Built on those: `triangular`, `least_squares` and `powers`.
"""

from retrograd.library.linalg import (
    cholesky,
    contractions,
    eigen,
    gemm,
    least_squares,
    norms,
    powers,
    solving,
    svd,
    triangular,
    vectors,
)

__all__ = [
    "cholesky",
    "contractions",
    "eigen",
    "gemm",
    "least_squares",
    "norms",
    "powers",
    "solving",
    "svd",
    "triangular",
    "vectors",
]
