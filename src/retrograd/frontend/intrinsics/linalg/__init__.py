"""Products, and the intrinsics that the rest of the linear algebra is written with.

`products` and `einsum` are NumPy's. `opaque_calls` gives a function its rules, `batches` runs one
over stacks of matrices, and `helpers` has the rest.
"""

from retrograd.frontend.intrinsics.linalg import batches, einsum, helpers, opaque_calls, products

__all__ = ["batches", "einsum", "helpers", "opaque_calls", "products"]
