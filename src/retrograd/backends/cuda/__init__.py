"""The back end for NVIDIA GPUs: kernels as PTX, and a simulator that runs them on the host."""

from retrograd.backends.cuda.host import compile_for_device

__all__ = ["compile_for_device"]
