"""Cooperative kernels, on their way to device form with the fewest barriers.

`spreading` maps loops to the grid, unless there are `obstacles`. `memory` places arrays, and
`fills` spares their zeros. `orderings` finds the hazards, `plans` cuts them with `flags` or with
`barriers` at `barrier_sites`, and `device_form` writes the kernel.
"""

from retrograd.schedule.blocks.device_form import synchronise_kernels
from retrograd.schedule.blocks.memory import place_kernel_memory
from retrograd.schedule.blocks.spreading import spread_kernels

__all__ = [
    "place_kernel_memory",
    "spread_kernels",
    "synchronise_kernels",
]
