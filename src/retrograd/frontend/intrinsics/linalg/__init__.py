"""Products, and the intrinsics that the rest of the linear algebra is written with.

`products` and `einsum` are NumPy's. `opaque_calls` gives a function its rules, `batches` runs one
over stacks of matrices, and `helpers` has the rest. `sparse` has SciPy's sparse matrices, whose
patterns are worked out by `hosted` calls of Python.
"""

from retrograd.frontend.intrinsics.linalg import (
    batches,
    einsum,
    helpers,
    hosted,
    opaque_calls,
    products,
    sparse,
)

__all__ = ["batches", "einsum", "helpers", "hosted", "opaque_calls", "products", "sparse"]
