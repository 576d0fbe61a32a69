"""Derivatives and custom rules inside compiled code. Importing this registers them."""

from retrograd.frontend.derivatives import public
from retrograd.frontend.derivatives.custom_rules import check_rules

__all__ = ["check_rules", "public"]
