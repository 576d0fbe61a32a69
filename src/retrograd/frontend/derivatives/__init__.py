"""Derivatives and custom rules inside compiled code. Importing this registers them."""

from retrograd.frontend.derivatives import public
from retrograd.frontend.derivatives.custom_rules import refuse_writes

__all__ = ["public", "refuse_writes"]
