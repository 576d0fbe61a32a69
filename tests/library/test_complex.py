"""Complex values at the boundary of compiled code, and what is refused."""

import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pytest
import scipy.special
from checks import wiggle

import retrograd as rg

Z = wiggle(6) + 1j * wiggle(6, 1.0)


def power(z):
    return np.sum(np.abs(z) ** 2)


@pytest.mark.parametrize("z", [Z, Z.astype(np.complex64), 3 - 4j])
def test_the_gradient_descends_and_keeps_its_type(z):
    gradient = rg.grad(rg.jit(power))(z)
    np.testing.assert_allclose(gradient, 2 * z, rtol=1e-6)
    assert (type(gradient), np.result_type(gradient)) == (type(z), np.result_type(z))


def test_a_squared_magnitude_has_its_curvature_at_zero():
    np.testing.assert_array_equal(rg.hvp(rg.jit(power), (0 * Z,), Z), 2 * Z)


def test_writes_reach_the_callers_array():
    def turn(z):
        z[::2] *= 1j
        z.real[1] = 7
        return z, z[1:]

    ours, theirs = Z.copy(), Z.copy()
    whole, tail = rg.jit(turn)(ours)
    np.testing.assert_array_equal(ours, turn(theirs)[0])
    assert whole is ours and np.shares_memory(tail, ours)


def test_later_calls_take_the_shortcut_only_where_it_holds(monkeypatch):
    def turn(z, by, w):
        z *= by
        z += w[::-1]
        return z

    compiled, z = rg.jit(turn), Z.copy()
    for _ in range(3):
        compiled(z, 1j, Z)
    with monkeypatch.context() as patch:
        patch.setattr(compiled.dispatcher, "prepare", None)
        z[:] = Z
        assert compiled(z, 2j, Z) is z
    np.testing.assert_allclose(z, turn(Z.copy(), 2j, Z))
    np.testing.assert_allclose(compiled(z := Z.copy(), 1j, z), turn(z := Z.copy(), 1j, z))


def test_the_sign_of_a_zero_picks_the_side_of_a_cut():
    def roots(z):
        return (
            np.sqrt(1 - z),
            np.sqrt(-1 * z),
            np.sqrt(-z),
            np.log(-z),
            np.arcsin(z),
            np.sqrt(0 * z),
        )

    np.testing.assert_allclose(rg.jit(roots)(2 + 0j), roots(2 + 0j))


@dataclass
class Mode:
    amplitude: complex
    shape: np.ndarray


def overlap(mode, x):
    total = 0
    for i in rg.prange(len(x)):
        total += mode.amplitude * mode.shape[i] * np.exp(1j * x[i])
    return total.real


@pytest.mark.parametrize("options", [{}, {"device": "cuda-sim"}])
def test_fields_threads_and_devices(options):
    x = wiggle(6, 2.0)
    gradient = rg.grad(rg.jit(overlap), **options)(Mode(2j, Z), x)
    np.testing.assert_allclose(gradient.amplitude, np.conj(Z @ np.exp(1j * x)))
    np.testing.assert_allclose(gradient.shape, np.conj(2j * np.exp(1j * x)))


@pytest.mark.heavy
def test_single_precision_stays_single():
    def blur(x):
        return np.fft.irfft(np.fft.rfft(x) * 0.5j), np.fft.fft(x)

    x = wiggle(8).astype(np.float32)
    for ours, theirs in zip(rg.jit(blur)(x), blur(x)):
        np.testing.assert_allclose(ours, theirs, atol=1e-5, strict=True)


def evolved(h):
    w, v = np.linalg.eigh(h)
    return np.sum((v * np.exp(-0.7j * w)) @ v.conj().T * np.outer(Z, Z)).real


def unitary_part(a):
    u, s, vh = np.linalg.svd(a)
    return np.sum((u * np.tanh(s)) @ vh * np.outer(Z, Z)).real


@pytest.mark.heavy(keep=0)
@pytest.mark.parametrize("f", [evolved, unitary_part])
def test_a_smooth_function_of_a_matrix_has_its_derivative_where_values_repeat(f):
    matrix = np.eye(6) + np.outer(Z, Z.conj())
    direction = wiggle((6, 6), 2.0) + 1j * wiggle((6, 6), 3.0)
    slope = (f(matrix + 1e-6 * direction) - f(matrix - 1e-6 * direction)) / 2e-6
    assert np.vdot(rg.grad(rg.jit(f))(matrix), direction).real == pytest.approx(slope, 1e-7)


def store(z, x):
    x[:] = 2 * z


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (store, "expected real values"),
        (lambda z, x: np.median(z), "complex values is not supported"),
        (lambda z, x: z < x, "not defined for complex"),
        (lambda z, x: scipy.special.expit(z), "complex values is not supported"),
    ],
)
def test_what_would_lose_a_part_is_refused(function, words):
    with pytest.raises(rg.CompileError, match=words):
        rg.jit(function)(Z, Z.real.copy())


@pytest.mark.parametrize("written", ["real", "imag", "view"])
def test_a_write_that_would_miss_a_view_as_floats_is_refused(written):
    def write(z):
        floats = z.view(float)
        (floats if written == "view" else getattr(z, written))[0] = 7.0
        return floats.sum()

    with pytest.raises(rg.CompileError, match="a view or a copy"):
        rg.jit(write)(Z.copy())


def test_a_complex_block_of_a_jacobian_is_refused():
    with pytest.raises(TypeError, match="not one complex number"):
        rg.jacobian(rg.jit(lambda z: z * z))(1j)


def test_a_missing_slope_is_refused_only_when_it_is_wanted():
    bessel = rg.jit(lambda order, x: scipy.special.jv(order, x))
    assert rg.grad(bessel, 1)(1.5, 2.0) == pytest.approx(scipy.special.jvp(1.5, 2.0))
    with pytest.raises(rg.CompileError, match="`jv` has no derivative by `v`"):
        rg.grad(bessel, 0)(1.5, 2.0)


@pytest.mark.heavy
def test_importing_retrograd_does_not_import_scipy():
    code = "import sys, retrograd; sys.exit('scipy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
