"""`device="cuda"` and other libraries' arrays, with only NVIDIA's driver itself replaced."""

import gc
import sys

import checks
import numpy as np
import pytest
import workloads
from cuda.bindings import driver as real
from cuda_bindings import Bindings, Libraries, array_library

import retrograd as rg
from retrograd.backends.cuda import executable
from retrograd.dispatch import dispatcher
from retrograd.interop.operators import Foreign, Stamper
from retrograd.runtime.cuda import gpu, requests, vendor


@pytest.fixture
def cuda(monkeypatch):
    bindings, to_ptx = Bindings(), executable.to_ptx

    def remembering(code):
        bindings.code_by_ptx[ptx := to_ptx(code)] = code
        return ptx

    monkeypatch.setattr(executable, "to_ptx", remembering)
    monkeypatch.setattr(gpu, "_bindings", lambda: bindings)
    monkeypatch.setattr(vendor, "_library", lambda name: Libraries(bindings))
    gpu.gpu.cache_clear()
    yield bindings
    gpu.gpu.cache_clear()
    dispatcher._recent.cache_clear()
    assert not bindings.contexts
    assert not any(bindings.queues.values())


@pytest.fixture
def install(cuda, monkeypatch):
    def install(name):
        monkeypatch.setitem(sys.modules, name, library := array_library(name))
        return library

    return install


def named(cuda, name):
    return [args for each, args in cuda.calls if each == name]


def stir(a):
    a *= 0.5
    return np.sum(np.sin(a))


@pytest.mark.heavy
@pytest.mark.parametrize("name", ["cloth", "march"])
def test_a_workload_through_the_driver(name, cuda):
    f, args = getattr(workloads, name), getattr(workloads, f"{name}_inputs")("tiny")
    checks.agree(rg.value_and_grad(f, device="cuda")(*args), rg.value_and_grad(f)(*args))
    assert named(cuda, "cuLaunchKernel")


@pytest.mark.heavy
def test_a_time_loop_neither_waits_nor_copies_and_a_second_call_reuses_memory(cuda):
    *arrays, _, dt, stiffness = workloads.cloth_inputs("tiny")
    gradient, counts = rg.grad(workloads.cloth, device="cuda"), []
    for steps in (2, 20, 20):
        cuda.calls.clear()
        gradient(*arrays, steps, dt, stiffness)
        names = "cuStreamSynchronize", "cuMemcpyHtoDAsync", "cuMemcpyDtoHAsync"
        counts.append([len(named(cuda, name)) for name in names])
    assert counts[0] == counts[1]
    assert not named(cuda, "cuMemAlloc")


def relax(x, steps):
    loss = 0.0
    for _ in range(steps):
        force = np.zeros_like(x)
        force[1:] += x[:-1]
        x = 0.5 * np.sin(x + force)
        loss += np.sum(x * x)
        for i in rg.prange(len(x)):
            loss -= x[i]
    return loss


def test_a_step_runs_no_python_and_its_loss_stays_on_the_device(cuda, monkeypatch):
    served, serve = [], requests._serve
    monkeypatch.setattr(requests, "_serve", lambda row: served.append(serve(row)))
    run, x, counts = rg.jit(relax, device="cuda"), checks.wiggle(40), []
    for steps in (6, 6, 30):
        served.clear()
        checks.agree(run(x, steps), relax(x, steps))
        counts.append(len(served))
    assert counts[1] == counts[2]


def test_a_launch_that_the_driver_refuses_is_reported(cuda, monkeypatch):
    refusal = real.CUresult.CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES
    monkeypatch.setattr(Bindings, "_cuLaunchKernel", lambda *_: refusal)
    with pytest.raises(RuntimeError, match="cuLaunchKernel failed on cuda:0 with CUDA_ERROR_LAU"):
        rg.jit(stir, device="cuda")(np.ones(3))


def test_refused_code_comes_with_the_drivers_log(cuda, monkeypatch):
    refusal = real.CUresult.CUDA_ERROR_INVALID_PTX
    monkeypatch.setattr(Bindings, "_cuModuleLoadData", lambda *_: refusal)
    with pytest.raises(RuntimeError, match="INVALID_PTX\nbad token"):
        rg.jit(stir, device="cuda")(np.ones(3))


@pytest.mark.heavy
def test_a_gpu_that_others_have_filled_gets_checkpoints(cuda):
    def fade(x, steps):
        for _ in range(steps):
            x[:] = np.sin(x)
        return np.sum(x)

    x, cuda.memory.total_memory = checks.wiggle(512), 1 << 20
    cuda.memory.allocate(800_000)
    got = rg.grad(fade, device="cuda")(x.copy(), 80)
    checks.agree(got, rg.grad(fade)(x, 80))


def test_a_quarter_of_the_memory_is_kept_between_calls(cuda):
    cuda.memory.total_memory = 1 << 20

    def total(n):
        a, b, c = np.zeros(n), np.zeros(n), np.zeros(n)
        for i in rg.prange(3):
            a[i], b[i], c[i] = 1, 2, 3
        return a[n % 3] + b[n % 3] + c[n % 3]

    for _ in range(3):
        cuda.calls.clear()
        assert rg.jit(total, device="cuda")(20_000) == 6
    assert len(named(cuda, "cuMemAlloc")) == 2


def test_a_queued_failure_comes_before_a_later_one_on_the_host(cuda):
    def both(x, where, n):
        for i in rg.prange(len(where)):
            x[where[i]] += 1
        return 1 // n

    with pytest.raises(IndexError, match="index 7 is out"):
        rg.jit(both, device="cuda")(np.zeros(3), np.array([0, 7, 9]), 0)


@pytest.mark.heavy(keep=2)
@pytest.mark.parametrize(("name", "stream"), [("torch", 77), ("cupy", 77), ("other", 1)])
def test_a_device_array_chooses_the_device_and_is_used_in_place(name, stream, install, cuda):
    library, x = install(name), checks.wiggle((300, 6))
    whole = library.array(x)
    a = whole[::2, 1:]
    cuda.calls.clear()
    value, gradient = rg.value_and_grad(stir)(a)
    moved = named(cuda, "cuMemcpyHtoDAsync") + named(cuda, "cuMemcpyDtoHAsync")
    assert max(size for _, _, size, _ in moved) < 500
    assert {args[8] for args in named(cuda, "cuLaunchKernel")} == set(a.streams) == {stream}
    assert isinstance(gradient, library.Array)
    checks.agree(value, stir(x[::2, 1:]))
    checks.agree([whole.get(), gradient.get()], [x, 0.5 * np.cos(x[::2, 1:])])


@pytest.mark.heavy
def test_every_transform_gives_arrays_of_the_callers_library(install):
    def f(a, b):
        return a * a * b

    library, x, b = install("cupy"), checks.wiggle(5), np.arange(5.0)
    a, ones, slopes = library.array(x), library.array(np.ones(5)), 2 * x * b
    value, pullback = rg.vjp(f, a, b, argnums=0)
    found = {
        "value": (value, x * x * b),
        "pullback": (*pullback(ones), slopes),
        "lanes": (*pullback.batched(library.array(np.eye(5))), np.diag(slopes)),
        "jvp": (rg.jvp(f, (a, b), (ones, None))[1], slopes),
        "jacobian": (rg.jacobian(f)(a, b), np.diag(slopes)),
        "hvp": (rg.hvp(lambda a: np.sum(a**3), (a,), ones), 6 * x),
        "reversed": (rg.jit(lambda a: a[::-1])(a), x[::-1]),
    }
    del pullback
    gc.collect()
    rg.jit(f)(ones, b)  # it would reuse any memory that the results had let go
    for name, (got, want) in found.items():
        np.testing.assert_allclose(got.get(), want, atol=1e-14, err_msg=name)
    assert rg.jit(lambda a: a)(a) is a


def test_a_captured_device_array_is_used_in_place(install):
    library, x, w = install("cupy"), checks.wiggle(5), np.arange(5.0)
    data = library.array(x)
    gradient = rg.grad(lambda w: np.sum((w - data) ** 2))
    checks.agree(gradient(w).get(), 2 * (w - x))
    data = library.array(3 * x)
    checks.agree(gradient(library.array(w)).get(), 2 * (w - 3 * x))


@pytest.mark.heavy
def test_an_operator_keeps_its_arrays_on_the_device(install, cuda):
    library, x = install("other"), checks.wiggle((3, 200))
    weights = library.array(x[0])

    def layer(a, rate):
        a *= rate
        return np.sin(a) * weights

    a, rate = library.array(x), library.array(np.full(3, 0.5))
    operator, _ = Foreign(layer)._operator((x[0], np.array(0.5)), {}, library.Array)
    stamps = Stamper(operator.template).batched(3)(a, rate)
    (value,) = operator.batched(3)(a, rate, *stamps)
    backward = operator.derived(True, [0, 1], [0]).batched(3)
    by_a, by_rate = backward(a, rate, *stamps, a)
    (tangent,) = operator.derived(False, [0], [0]).batched(3)(a, rate, *stamps, a)
    assert all(size < 1600 for _, _, size, _ in named(cuda, "cuMemcpyHtoDAsync")[3:])
    slope = np.cos(0.5 * x) * x[0] * x
    checks.agree([a.get(), value.get()], [x, np.sin(0.5 * x) * x[0]])
    checks.agree([by_a.get(), tangent.get(), by_rate], [slope / 2, slope / 2, (slope * x).sum(1)])


@pytest.mark.heavy
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_large_product_and_its_gradient_call_cublas(dtype, cuda):
    a, b = checks.wiggle((150, 140)).astype(dtype), checks.wiggle((140, 130)).astype(dtype)
    found = rg.grad(lambda a, b: np.sum((a[1:] @ b) ** 2), (0, 1), device="cuda")(a, b)
    seed = 2 * a[1:] @ b
    for got, want in zip((found[0][1:], found[1]), (seed @ b.T, a[1:].T @ seed), strict=True):
        np.testing.assert_allclose(got, want, atol=300 * np.finfo(dtype).eps * abs(want).max())
    assert len(named(cuda, "gemm")) == 3


@pytest.mark.heavy
def test_fourier_transforms_call_cufft(cuda):
    def filtered(x):
        n = x.shape[1]
        spectrum = np.fft.rfft2(x) * np.fft.fft(x, axis=0)[:, : n // 2 + 1]
        return np.sum(np.fft.irfft(np.fft.ifft(spectrum, axis=0, norm="ortho"), n) * x)

    for x in (checks.wiggle((5, 6)), checks.wiggle((5, 7))):
        value, gradient = rg.value_and_grad(filtered, device="cuda")(x)
        checks.agree([value, gradient], [filtered(x), rg.grad(filtered)(x)])
    assert len(named(cuda, "fft")) == 20


def test_mixed_devices_are_refused(install):
    library, add = install("torch"), rg.jit(lambda a, b: a + b)
    with pytest.raises(ValueError, match="different devices, cuda:0 and cuda:1"):
        add(library.array(np.ones(3)), library.array(np.ones(3), ordinal=1))
    for device in ("cpu", "cuda-sim"):
        with pytest.raises(ValueError, match=f"device='{device}', but an argument is on cuda:0"):
            rg.jit(stir, device=device)(library.array(np.ones(3)))
    _, pullback = rg.vjp(np.sin, library.array(np.ones(3)))
    with pytest.raises(ValueError, match="on cuda:1, but the call runs on cuda:0"):
        pullback(library.array(np.ones(3), ordinal=1))


def test_a_read_only_device_array_is_not_written(install):
    a = install("other").array(np.ones(3))
    a.held.window.flags.writeable = False
    with pytest.raises(ValueError, match="'a' is read-only"):
        rg.jit(stir)(a)


@pytest.mark.heavy
def test_memory_that_is_kept_for_reuse_is_given_up_when_it_runs_short(cuda):
    cuda.memory.total_memory = 1 << 20
    ends = rg.jit(lambda n: np.cumsum(np.ones(n, np.uint8), dtype=np.uint8)[-1], device="cuda")
    for n in (100_001, 450_001):
        assert ends(n) == n % 256
    with pytest.raises(MemoryError, match="on the GPU"):
        ends(600_000)
    with pytest.raises(MemoryError, match="on cuda:0, which has 1,048,576"):
        rg.jit(stir, device="cuda")(np.ones(1 << 18))


def test_each_reason_for_having_no_gpu_is_named(cuda, monkeypatch):
    def complaint():
        with pytest.raises(RuntimeError) as raised:
            rg.jit(stir, device="cuda")(np.ones(3))
        return str(raised.value)

    def no_library(flags):
        raise RuntimeError("libcuda.so.1 was not found")

    cuda.capability = 7
    assert "compute capability 7.0, and 8.0 is needed" in complaint()
    cuda.status = real.CUresult.CUDA_ERROR_NO_DEVICE
    assert "finds no GPU" in complaint()
    cuda.status = real.CUresult.CUDA_ERROR_SYSTEM_DRIVER_MISMATCH
    assert "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH" in complaint()
    cuda.cuInit = no_library
    assert "no NVIDIA driver" in complaint()
    monkeypatch.undo()
    monkeypatch.setitem(sys.modules, "cuda.bindings.driver", None)
    assert "pip install 'retrograd[cuda]'" in complaint()
