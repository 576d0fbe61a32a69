"""What sparse matrices are written with. The front end emits IR for each intrinsic."""

from typing import Any

import numpy as np

from retrograd.library.primitives import intrinsic
from retrograd.library.registry import internal

BUILDERS = "lil", "dok"

# in_python(function, codes, *args): a status, and the arrays that the pure Python function gives,
# as vectors of these type codes. See `runtime/hosting.py`.
in_python = intrinsic("in_python")
matrix = intrinsic("matrix")  # (cls, *items): a sparse matrix; see `trees/sparse.py`
parts = intrinsic("parts")  # (matrix): the inverse
dense_matrix = intrinsic("dense_matrix")  # (array): an `np.matrix`


@internal
def require_success(status: int) -> None:
    if status:
        if status == 1:
            raise IndexError("an index of a sparse matrix is out of range")
        if status == 2:
            raise np.linalg.LinAlgError("the sparse matrix is singular")
        if status == 3:
            raise ValueError("the shapes or the indices of sparse matrices do not fit")
        if status == 4:
            raise MemoryError("a sparse matrix is too large")
        if status == 5:
            raise KeyboardInterrupt
        raise RuntimeError("SciPy rejects the arguments of this operation on a sparse matrix")


@internal
def planned(function: Any, codes: str, *args: Any) -> Any:
    """As `in_python`, with an error in place of the status."""
    found = in_python(function, codes, *args)
    require_success(found[0])
    return found[1:]
