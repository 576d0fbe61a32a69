"""The back end for NVIDIA GPUs: host code, kernels as PTX, and a simulator that can run them."""

from retrograd.backends.cuda.executable import compile_for_device
from retrograd.backends.cuda.simulator import simulated_gpu

__all__ = ["compile_for_device", "simulated_gpu"]
