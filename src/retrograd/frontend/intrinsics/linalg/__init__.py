"""Products, and the intrinsics that the rest of the linear algebra is written with."""

from retrograd.frontend.intrinsics.linalg import batches, einsum, helpers, opaque_calls, products

__all__ = ["batches", "einsum", "helpers", "opaque_calls", "products"]
