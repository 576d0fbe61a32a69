"""Products, and the intrinsics that the rest of the linear algebra is written with."""

from retrograd.frontend.emitters.linalg import intrinsics, products, sealing, stacks

__all__ = ["intrinsics", "products", "sealing", "stacks"]
