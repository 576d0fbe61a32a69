"""Python source to typed IR, by abstract interpretation."""

from retrograd.frontend import emitters
from retrograd.frontend.translation import Translation, translate

__all__ = ["Translation", "emitters", "translate"]
