"""What Numba's decorators make: their `calls`, and `stencils`."""

from retrograd.frontend.intrinsics.numba import calls

__all__ = ["calls"]
