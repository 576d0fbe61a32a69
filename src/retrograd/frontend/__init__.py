"""Python source to typed IR, by abstract interpretation."""

from retrograd.frontend import intrinsics
from retrograd.frontend.entry import Translation, translate

__all__ = ["Translation", "intrinsics", "translate"]
