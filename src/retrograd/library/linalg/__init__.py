"""Linear algebra. Static extents unroll into registers, and the rest goes to BLAS and LAPACK.

It is written with `tools`. Products: `gemm`, `contractions`, `vectors` and `norms`. Factors:
`solving` (`elimination` if static), `cholesky`, and `eigen` and `svd` (`jacobi` if static), whose
repeated values are in `spectra`.
"""

from retrograd.library.linalg import (
    cholesky,
    contractions,
    eigen,
    gemm,
    norms,
    solving,
    svd,
    vectors,
)

__all__ = ["cholesky", "contractions", "eigen", "gemm", "norms", "solving", "svd", "vectors"]
