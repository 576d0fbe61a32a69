"""Stands in for NVIDIA's driver, beneath its real bindings' signatures, and for array libraries.

Each call first goes to the real binding, which rejects arguments of the wrong number or type
before it looks for a driver. Queued work runs only once something waits for its stream.
"""

import ctypes
import gc
from collections import defaultdict
from contextlib import nullcontext, suppress
from functools import partial
from types import ModuleType, SimpleNamespace

import numpy as np
from cuda.bindings import driver as real

from retrograd.backends.cuda.simulator.driver import SimulatedGpu
from retrograd.runtime.cuda import gpu
from retrograd.runtime.cuda.arrays import DeviceArray, upload
from retrograd.runtime.cuda.dlpack import _Relabelled
from retrograd.runtime.cuda.streams import stream_on

_NEED_NO_CONTEXT = ("cuInit", "cuDevice", "cuGetProc", "cuCtxPush", "cuCtxGetDevice")
_WORD, _UINT = ctypes.c_uint64, ctypes.c_uint
_SIGNATURES = {
    "cuLaunchKernel": (_WORD, *[_UINT] * 7, _WORD, _WORD, _WORD),
    "cuMemcpyHtoDAsync": (_WORD,) * 4,
    "cuMemsetD8Async": (_WORD, ctypes.c_ubyte, _WORD, _WORD),
}


class Bindings:
    CUresult, CUdevice_attribute = real.CUresult, real.CUdevice_attribute
    CUjit_option = real.CUjit_option

    def __init__(self):
        self.memory, self.code_by_ptx = SimulatedGpu(), {}
        self.status, self.capability = real.CUresult.CUDA_SUCCESS, 9
        self.contexts, self.modules, self.kernels = [], [], []
        self.queues, self.calls = defaultdict(list), []
        self.entry_points = {}

    def __getattr__(self, name):
        def call(*args):
            _check_signature(name, args)
            assert self.contexts or name.startswith(_NEED_NO_CONTEXT), f"{name} has no context"
            self.calls.append((name, args))
            try:
                result = getattr(type(self), f"_{name}")(self, *args)
            except MemoryError:
                return real.CUresult.CUDA_ERROR_OUT_OF_MEMORY, None
            if isinstance(result, real.CUresult):
                return result, None
            return (self.status,) if result is None else (self.status, result)

        return call

    def _cuInit(self, flags):
        assert flags == 0

    def _cuGetProcAddress(self, symbol, version, flags):
        name = symbol.decode()

        def entry_point(*args):
            self.calls.append(("natively", (name,)))
            return int(getattr(self, name)(*args)[0])

        pointer = ctypes.CFUNCTYPE(ctypes.c_int, *_SIGNATURES[name])(entry_point)
        return ctypes.cast(self.entry_points.setdefault(name, pointer), ctypes.c_void_p).value

    def _cuDeviceGet(self, ordinal):
        return real.CUdevice(ordinal)

    def _cuDeviceGetAttribute(self, attribute, device):
        return self.capability if attribute.name.endswith("MAJOR") else 0

    def _cuDeviceTotalMem(self, device):
        return self.memory.total_memory

    def _cuDevicePrimaryCtxRetain(self, device):
        return real.CUcontext(1 + int(device))

    def _cuCtxGetDevice(self):
        return real.CUresult.CUDA_ERROR_INVALID_CONTEXT

    def _cuCtxPushCurrent(self, context):
        self.contexts.append(context)

    def _cuCtxPopCurrent(self):
        return self.contexts.pop()

    def _cuMemAlloc(self, size):
        assert size > 0
        return real.CUdeviceptr(self.memory.allocate(size))

    def _cuMemFree(self, address):
        assert not any(self.queues.values()), "work is still queued"
        self.memory.free(address)

    def _cuMemcpyHtoDAsync(self, target, source, size, stream):
        staged = np.frombuffer(ctypes.string_at(source, size), np.uint8)
        self.queues[stream].append(lambda: self.memory.upload(target, staged.ctypes.data, size, 0))

    def _cuMemcpyDtoHAsync(self, target, source, size, stream):
        self.queues[stream].append(partial(self.memory.download, target, source, size, 0))

    def _cuMemcpyDtoDAsync(self, target, source, size, stream):
        self.queues[stream].append(partial(self.memory.copy, target, source, size, 0))

    def _cuMemsetD8Async(self, target, byte, size, stream):
        assert byte == 0
        self.queues[stream].append(partial(self.memory.clear, target, size, 0))

    def _cuStreamSynchronize(self, stream):
        while self.queues[stream]:
            self.queues[stream].pop(0)()

    def _cuModuleLoadData(self, image):
        assert image.endswith(b"\0")
        self.modules.append(self.memory.load(self.code_by_ptx[image[:-1].decode()]))
        return real.CUmodule(len(self.modules))

    def _cuModuleLoadDataEx(self, image, count, options, values):
        values[0][:9] = b"bad token"
        return real.CUresult.CUDA_ERROR_INVALID_PTX

    def _cuModuleUnload(self, module):
        self.modules[int(module) - 1] = None

    def _cuModuleGetFunction(self, module, name):
        self.kernels += (
            k for k in self.modules[int(module) - 1] if k.kernel.symbol == name.decode()
        )
        return real.CUfunction(len(self.kernels))

    def _cuLaunchKernel(self, function, blocks, *rest):
        *shape, stream, pointers, extra = rest
        simulated = self.kernels[int(function) - 1]
        width, size = simulated.kernel.width, 8 * simulated.kernel.parameter_words
        assert (0 < blocks < 2**31, shape, extra) == (True, [1, 1, width, 1, 1, 0], 0)
        parameter = ctypes.string_at(ctypes.c_void_p.from_address(pointers).value, size)
        staged = np.frombuffer(parameter, np.int64)
        launch = partial(self.memory.launch, simulated, blocks, width)
        self.queues[stream].append(lambda: launch(staged.ctypes.data, 0))


class Libraries:
    """cuBLAS and cuFFT as their manuals describe them, on the memory of these bindings."""

    def __init__(self, bindings):
        self.bindings, self.handles = bindings, vars(bindings).setdefault("handles", [])
        self.cublasDgemm_v2, self.cublasSgemm_v2 = (partial(self.gemm, each) for each in "df")
        self.cufftExecZ2Z, self.cufftExecC2C = (partial(self.fft, each) for each in "DF")

    def create(self, handle):
        handle._obj.value = len(self.handles) + 1
        self.handles.append(SimpleNamespace())

    def set_stream(self, handle, stream):
        self.handles[handle.value - 1].stream = stream.value

    cublasCreate_v2 = cufftCreate = create
    cublasSetStream_v2 = cufftSetStream = set_stream
    cufftSetAutoAllocation = cufftSetWorkArea = cufftDestroy = lambda *_: 0

    def cufftMakePlanMany64(self, plan, rank, n, *rest):
        given, made, (kind, count, work) = rest[:3], rest[3:6], rest[6:]
        assert (rank, given) == (1, made)
        known = self.handles[plan.value - 1]
        known.shape, known.steps = (count.value, n._obj.value), (given[2].value, given[1].value)
        known.dtype, work._obj.value = {0x29: "F", 0x69: "D"}[kind], 100

    def matrix(self, pointer, dtype, shape, steps):
        size = np.dtype(dtype).itemsize
        length = size * (1 + sum((n - 1) * step for n, step in zip(shape, steps)))
        memory = (ctypes.c_char * length).from_address(
            self.bindings.memory._on_device(pointer.value, length)
        )
        return np.ndarray(shape, dtype, memory, strides=[size * step for step in steps])

    def queue(self, name, handle, work):
        assert self.bindings.contexts
        self.bindings.calls.append((name, ()))
        self.bindings.queues[self.handles[handle.value - 1].stream].append(work)

    def gemm(self, dtype, handle, a_turned, b_turned, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc):
        def by_columns(pointer, shape, leading, turned=False):
            assert leading >= shape[turned]
            return self.matrix(pointer, dtype, shape, (leading, 1) if turned else (1, leading))

        assert (alpha._obj._type_, alpha._obj.value, beta._obj.value) == (dtype, 1, 0)
        factors = by_columns(a, (m, k), lda, a_turned), by_columns(b, (k, n), ldb, b_turned)
        self.queue("gemm", handle, partial(np.matmul, *factors, out=by_columns(c, (m, n), ldc)))

    def fft(self, dtype, plan, source, target, sign):
        known = self.handles[plan.value - 1]
        assert known.dtype == dtype
        given, made = (self.matrix(at, dtype, known.shape, known.steps) for at in (source, target))
        transform = np.fft.fft if sign == -1 else partial(np.fft.ifft, norm="forward")
        self.queue("fft", plan, lambda: np.copyto(made, transform(given)))


_checked = set()


def _check_signature(name, args):
    """Once for each, since a binding searches for the driver on every call, holding a lock. A
    module's finaliser calls a binding too, so nothing may be collected meanwhile."""
    if (key := (name, *map(type, args))) in _checked:
        return
    _checked.add(key)
    gc.disable()
    try:
        if not _has_driver():
            with suppress(RuntimeError):
                getattr(real, name)(*args)
    finally:
        gc.enable()


def _has_driver():
    """A real one must not be handed this one's made-up handles."""
    try:
        real.cuDriverGetVersion()
    except RuntimeError:
        return False
    return True


def array_library(name):
    """A module whose arrays live on the GPU and speak DLPack, with a current stream of 77."""
    library = ModuleType(name)

    class Array:
        __module__ = name

        def __init__(self, held):
            self.held, self.streams = held, []

        def __dlpack_device__(self):
            return 2, self.held.stream.driver.ordinal

        def __dlpack__(self, *, stream=None, max_version=None):
            self.streams.append(stream)
            capsules = _Relabelled(self.held.window, self.__dlpack_device__())
            return capsules.__dlpack__(max_version=max_version)

        def __getitem__(self, index):
            return Array(DeviceArray(self.held.window[index], self.held.stream))

        def detach(self):
            return self

        def get(self):
            return np.asarray(self.held)

    def from_dlpack(other):
        kind, ordinal = other.__dlpack_device__()
        window = np.from_dlpack(_Relabelled(other, (1, 0)))
        assert kind == 2
        assert min(window.strides, default=0) >= 0
        return Array(DeviceArray(window, stream_on(gpu.gpu(ordinal))))

    stream = SimpleNamespace(cuda_stream=77, ptr=77)
    ways = {"torch": "current_stream", "cupy": "get_current_stream"}
    library.cuda = SimpleNamespace(**{ways.get(name, "none"): lambda ordinal: stream})
    library.cuda.device = nullcontext
    library.array = lambda x, ordinal=0: Array(*upload(stream_on(gpu.gpu(ordinal)), [x]))
    library.from_dlpack, library.Array = from_dlpack, Array
    return library
