"""Complex values, restated on their two parts. See Note [Complex values].

`parts` takes them apart and puts them together, `lazy` fuses elementwise operations on them, and
`protocols` has their attributes, items and conversions. `dispatch` takes over each operation.
"""

from retrograd.frontend.intrinsics.complexes import dispatch

__all__ = ["dispatch"]
