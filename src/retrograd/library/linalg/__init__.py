"""Linear algebra. Static extents unroll into registers, and the rest goes to BLAS and LAPACK."""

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
