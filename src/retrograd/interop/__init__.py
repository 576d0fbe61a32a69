"""Compiled functions as operators of other libraries, each imported only when it is named.

`torch` and `jax` wrap the `operators`, which fill argument `templates` and infer `shapes`.
"""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from retrograd.interop import jax as jax
    from retrograd.interop import torch as torch


def __getattr__(name: str) -> ModuleType:
    if name not in ("jax", "torch"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(f"{__name__}.{name}")
