"""Derivatives and custom rules inside compiled code. Importing this registers them."""

from retrograd.frontend.transforms import public
from retrograd.frontend.transforms.rules import refuse_writes

__all__ = ["public", "refuse_writes"]
