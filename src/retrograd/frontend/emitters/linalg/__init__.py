"""Products, and the intrinsics that the rest of the linear algebra is written with."""

from retrograd.frontend.emitters.linalg import einsum, intrinsics, products, sealing, stacks

__all__ = ["einsum", "intrinsics", "products", "sealing", "stacks"]
