"""Cooperative kernels: their rules, and their way to device form with the fewest barriers."""

from retrograd.schedule.blocks.device_form import synchronise_kernels
from retrograd.schedule.blocks.memory import place_kernel_memory
from retrograd.schedule.blocks.spreading import spread_kernels

__all__ = [
    "place_kernel_memory",
    "spread_kernels",
    "synchronise_kernels",
]
