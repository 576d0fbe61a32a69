"""TODO"""

from retrograd.frontend.python import actions

__all__ = ["actions"]
