"""Cooperative kernels: their rules, and their way to device form with the fewest barriers."""

from retrograd.parallel.kernels.device_form import synchronise_kernels
from retrograd.parallel.kernels.memory import place_kernel_memory
from retrograd.parallel.kernels.rules import check_kernels
from retrograd.parallel.kernels.spreading import spread_kernels

__all__ = [
    "check_kernels",
    "place_kernel_memory",
    "spread_kernels",
    "synchronise_kernels",
]
