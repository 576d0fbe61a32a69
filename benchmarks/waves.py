"""Two gradients through complex fields and FFTs, beside JAX's; then FFTs beside SciPy's."""

import os
from functools import partial

import numpy as np
import scipy.fft
from timing import medians, medians_apart, seconds_of

import retrograd as rg

ROUNDS = 300
SHAPES = (256,), (65536,), (32, 32), (512, 512), (64, 64, 64)


def diffract(obj, probe, positions):
    m = probe.shape[0]
    frames = []
    for y, x in positions:
        exit_wave = probe * obj[y : y + m, x : x + m]
        frames.append(np.abs(np.fft.fftshift(np.fft.fft2(exit_wave, norm="ortho"))) ** 2)
    return np.array(frames)


def ptychography(amplitude, phase, defocus, aperture, positions, measured):
    """The misfit of an object and a probe to far-field intensities."""
    k = np.fft.fftfreq(len(aperture))
    transfer = np.exp(-1j * np.pi * defocus * (k[:, None] ** 2 + k**2))
    probe = np.fft.ifft2(np.fft.fft2(aperture) * transfer)
    frames = diffract(amplitude * np.exp(1j * phase), probe, positions)
    return np.sum((np.sqrt(frames + 1e-3) - np.sqrt(measured + 1e-3)) ** 2)


def ptychography_in_jax(amplitude, phase, defocus, aperture, positions, measured):
    import jax.numpy as jnp
    from jax import lax, vmap

    k = jnp.fft.fftfreq(len(aperture))
    transfer = jnp.exp(-1j * np.pi * defocus * (k[:, None] ** 2 + k**2))
    probe = jnp.fft.ifft2(jnp.fft.fft2(aperture) * transfer)
    obj = amplitude * jnp.exp(1j * phase)
    patches = vmap(lambda corner: lax.dynamic_slice(obj, corner, probe.shape))(positions)
    far = jnp.fft.fftshift(jnp.fft.fft2(probe * patches, norm="ortho"), (1, 2))
    frames = far.real**2 + far.imag**2
    return jnp.sum((jnp.sqrt(frames + 1e-3) - jnp.sqrt(measured + 1e-3)) ** 2)


def ptychography_inputs():
    rng = np.random.default_rng(0)
    r = np.arange(32) - 15.5
    aperture = np.exp(-(r[:, None] ** 2 + r**2) / 80)
    positions = np.array([(y, x) for y in range(0, 33, 8) for x in range(0, 33, 8)])
    measured = diffract(np.exp(1j * rng.normal(0, 0.5, (64, 64))), aperture, positions)
    guess = rng.uniform(0.8, 1, (64, 64)), rng.normal(0, 0.2, (64, 64)), 5.0
    return *guess, aperture, positions, measured


def schrodinger(control, g, n=256, length=20.0, dt=0.01):
    """Move a condensate with a trap, by split steps of the Gross-Pitaevskii equation."""
    x = np.linspace(-length / 2, length / 2, n, endpoint=False)
    dx = x[1] - x[0]
    kinetic = np.exp(-0.5j * dt * (2 * np.pi * np.fft.fftfreq(n, d=dx)) ** 2)
    psi = np.exp(-(x**2) / 2).astype(complex)
    psi /= np.linalg.norm(psi) * np.sqrt(dx)
    target = np.exp(-((x - 2) ** 2) / 2) / np.pi**0.25
    for u in control:
        trap = 0.5 * (x - u) ** 2
        psi *= np.exp(-0.5j * dt * (trap + g * np.abs(psi) ** 2))
        psi = np.fft.ifft(kinetic * np.fft.fft(psi))
        psi *= np.exp(-0.5j * dt * (trap + g * (psi.conj() * psi).real))
    return 1 - abs(np.vdot(target, psi) * dx) ** 2 + 1e-2 * np.sum(np.diff(control) ** 2)


def schrodinger_in_jax(control, g, n=256, length=20.0, dt=0.01):
    import jax.numpy as jnp
    from jax import lax

    x, dx = np.linspace(-length / 2, length / 2, n, endpoint=False, retstep=True)
    kinetic = np.exp(-0.5j * dt * (2 * np.pi * np.fft.fftfreq(n, d=dx)) ** 2)
    start = np.exp(-(x**2) / 2).astype(complex)
    target = np.exp(-((x - 2) ** 2) / 2) / np.pi**0.25

    def half_step(psi, u):
        return psi * jnp.exp(-0.5j * dt * (0.5 * (x - u) ** 2 + g * (psi.real**2 + psi.imag**2)))

    def step(psi, u):
        return half_step(jnp.fft.ifft(kinetic * jnp.fft.fft(half_step(psi, u))), u), None

    psi, _ = lax.scan(step, start / (np.linalg.norm(start) * np.sqrt(dx)), control)
    return 1 - abs(jnp.vdot(target, psi) * dx) ** 2 + 1e-2 * jnp.sum(jnp.diff(control) ** 2)


def schrodinger_inputs():
    return np.linspace(0, 2, 300) + 0.05 * np.random.default_rng(0).standard_normal(300), 1.5


MODELS = {
    "ptychography": (ptychography, ptychography_in_jax, ptychography_inputs, (0, 1, 2)),
    "schrodinger": (schrodinger, schrodinger_in_jax, schrodinger_inputs, (0, 1)),
}


def prepared_in_jax(f, wrt, args):
    os.environ["JAX_PLATFORMS"] = "cpu"
    import jax

    jax.config.update("jax_enable_x64", True)
    compiled, args = jax.jit(jax.value_and_grad(f, wrt)), jax.device_put(args)
    return lambda: jax.block_until_ready(compiled(*args))


def measure(tool, name):
    ours, theirs, inputs, wrt = MODELS[name]
    if tool == "jax":
        run = prepared_in_jax(theirs, wrt, inputs())
    else:
        run = partial(rg.value_and_grad(ours, wrt), *inputs())
    gradient = np.concatenate([np.ravel(part) for part in run()[1]])
    return seconds_of(run, ROUNDS), gradient


def there_and_back(z, count):
    for _ in range(count):
        z = scipy.fft.ifftn(scipy.fft.fftn(z))
    return z


def main():
    for name in MODELS:
        times, gradients = medians_apart(measure, ("retrograd", "jax"), name)
        error = np.linalg.norm(gradients["retrograd"] - gradients["jax"])
        assert error <= 1e-8 * np.linalg.norm(gradients["jax"]), "the gradients differ"
        print(f"{name:13}", *(f"{tool} {1e3 * t:6.2f} ms" for tool, t in times.items()), flush=True)
    for shape in SHAPES:
        args = np.ones(shape, complex), max(2**20 // np.prod(shape), 10)
        runs = (partial(f, *args) for f in (rg.jit(there_and_back), there_and_back))
        ours, theirs = medians(*runs, rounds=5)
        print(f"FFT of {shape}: {ours / theirs:.2f} of SciPy's time")


if __name__ == "__main__":
    main()
