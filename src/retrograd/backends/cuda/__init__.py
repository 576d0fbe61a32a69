"""The back end for NVIDIA GPUs.

An `executable` has `host` code and kernels. `writer` writes each `kernel`, with its `heap`, for a
`thread` of either `ptx` or the `simulator`.
"""

from retrograd.backends.cuda.executable import compile_for_device
from retrograd.backends.cuda.simulator import simulated_gpu

__all__ = ["compile_for_device", "simulated_gpu"]
