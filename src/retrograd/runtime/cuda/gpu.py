"""A real GPU, through NVIDIA's bindings to its driver."""

import ctypes
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

OLDEST_CAPABILITY = (8, 0)
_OLDEST_DRIVER = 12000
_LEGACY_STREAM = 1  # of CUdriverProcAddress_flags
_LOG_BYTES = 8192
_ALTERNATIVE = "device='cuda-sim' runs the same code without one"


class NoGpu(RuntimeError):
    """There is no GPU that retrograd can use."""


class CudaError(RuntimeError):
    """The driver refused a call."""


def _bindings() -> Any:
    try:
        return import_module("cuda.bindings.driver")
    except ImportError:
        raise NoGpu("a GPU needs NVIDIA's bindings: pip install 'retrograd[cuda]'") from None


@cache
def gpu(ordinal: int) -> "Gpu":
    cuda = _bindings()
    try:
        (status,) = cuda.cuInit(0)
    except RuntimeError as error:  # the bindings could not load the driver's library
        raise NoGpu(f"no NVIDIA driver was found, so no GPU can be used; {_ALTERNATIVE}") from error
    if status == cuda.CUresult.CUDA_ERROR_NO_DEVICE:
        raise NoGpu(f"the NVIDIA driver finds no GPU; {_ALTERNATIVE}")
    if status != cuda.CUresult.CUDA_SUCCESS:
        raise NoGpu(f"the NVIDIA driver did not start ({status.name}); {_ALTERNATIVE}")
    return Gpu(cuda, ordinal)


def current_gpu() -> "Gpu":
    """The GPU of the calling thread's context, which other libraries set; or else the first."""
    first = gpu(0)
    status, device = first.cuda.cuCtxGetDevice()
    return gpu(int(device)) if status == first.cuda.CUresult.CUDA_SUCCESS else first


class _Module:
    """Loaded code, which is unloaded once nothing refers to this."""

    def __init__(self, device: "Gpu", ptx: str) -> None:
        image = ptx.encode() + b"\0"
        try:
            self.handle = device.call("cuModuleLoadData", image)
        except CudaError as error:
            error.add_note(_complaints(device, image))
            raise
        weakref.finalize(self, device.call, "cuModuleUnload", self.handle).atexit = False


def _complaints(device: "Gpu", image: bytes) -> str:
    """What the driver's compiler says of code that it has refused."""
    log, option = bytearray(_LOG_BYTES), device.cuda.CUjit_option
    options = [option.CU_JIT_ERROR_LOG_BUFFER, option.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]
    with device.current():
        device.cuda.cuModuleLoadDataEx(image, len(options), options, [log, len(log)])
    return log.rstrip(b"\0").decode(errors="replace")


class _Kernel(NamedTuple):
    address: int
    module: _Module


class Gpu:
    """A `Driver`. It works in the primary context, which PyTorch, CuPy and JAX also use."""

    def __init__(self, cuda: Any, ordinal: int) -> None:
        self.cuda, self.ordinal, self.name = cuda, ordinal, f"cuda:{ordinal}"
        device, attributes = self._checked("cuDeviceGet", ordinal), cuda.CUdevice_attribute
        major, minor = (
            self._checked("cuDeviceGetAttribute", attribute, device)
            for attribute in (
                attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
            )
        )
        if (major, minor) < OLDEST_CAPABILITY:
            raise NoGpu(f"{self.name} has compute capability {major}.{minor}, and 8.0 is needed")
        self.total_memory = int(self._checked("cuDeviceTotalMem", device))
        self._context = self._checked("cuDevicePrimaryCtxRetain", device)
        self.entry_points = tuple(
            int(self._checked("cuGetProcAddress", name, _OLDEST_DRIVER, _LEGACY_STREAM))
            for name in (b"cuLaunchKernel", b"cuMemcpyHtoDAsync", b"cuMemsetD8Async")
        )

    def _checked(self, function: str, *args: Any) -> Any:
        status, *results = getattr(self.cuda, function)(*args)
        if status == self.cuda.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
            raise MemoryError(f"{self.name} is out of memory, in {function}")
        if status != self.cuda.CUresult.CUDA_SUCCESS:
            raise CudaError(f"{function} failed on {self.name} with {status.name}")
        return results[0] if results else None

    @contextmanager
    def current(self) -> Iterator[None]:
        self._checked("cuCtxPushCurrent", self._context)
        try:
            yield
        finally:
            self.cuda.cuCtxPopCurrent()

    def call(self, function: str, *args: Any) -> Any:
        """Leaves the thread's current context as it was."""
        with self.current():
            return self._checked(function, *args)

    def allocate(self, size: int) -> int:
        return int(self.call("cuMemAlloc", size))

    def free(self, address: int) -> None:
        self.call("cuMemFree", address)

    def upload(self, target: int, source: int, size: int, stream: int) -> None:
        self.call("cuMemcpyHtoDAsync", target, source, size, stream)

    def download(self, target: int, source: int, size: int, stream: int) -> None:
        self.call("cuMemcpyDtoHAsync", target, source, size, stream)

    def copy(self, target: int, source: int, size: int, stream: int) -> None:
        self.call("cuMemcpyDtoDAsync", target, source, size, stream)

    def clear(self, target: int, size: int, stream: int) -> None:
        self.call("cuMemsetD8Async", target, 0, size, stream)

    def synchronise(self, stream: int) -> None:
        self.call("cuStreamSynchronize", stream)

    def load(self, code: Any) -> Sequence[_Kernel]:
        module = _Module(self, code.ptx)
        symbols = (kernel.symbol.encode() for kernel in code.kernels)
        return [
            _Kernel(int(self.call("cuModuleGetFunction", module.handle, symbol)), module)
            for symbol in symbols
        ]

    def launch(
        self, kernel: _Kernel, blocks: int, width: int, parameters: int, stream: int
    ) -> None:
        pointers = (ctypes.c_void_p * 1)(parameters)
        shape = blocks, 1, 1, width, 1, 1
        self.call(
            "cuLaunchKernel", kernel.address, *shape, 0, stream, ctypes.addressof(pointers), 0
        )
