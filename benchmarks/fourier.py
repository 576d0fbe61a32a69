"""Two programs of complex numbers and FFTs: their gradients in retrograd and in JAX.

Also bare transforms, beside SciPy's on one thread. A ratio is the peer's median time over ours.
"""

import os
from functools import partial

import numpy as np
import scipy.fft
from scipy.fft import fft, fftfreq, ifft
from timing import medians, medians_apart, seconds_of

import retrograd as rg

LENGTH, DT = 20.0, 0.01


def diffract(obj, probe, positions):
    m = probe.shape[0]
    frames = []
    for y, x in positions:
        exit_wave = probe * obj[y : y + m, x : x + m]
        frames.append(np.abs(np.fft.fftshift(np.fft.fft2(exit_wave, norm="ortho"))) ** 2)
    return np.array(frames)


def ptychography(amplitude, phase, defocus, aperture, positions, measured):
    """The misfit of an object and a probe to their far-field patterns."""
    k = np.fft.fftfreq(len(aperture))
    lens = np.exp(-1j * np.pi * defocus * (k[:, None] ** 2 + k**2))
    probe = np.fft.ifft2(np.fft.fft2(aperture) * lens)
    frames = diffract(amplitude * np.exp(1j * phase), probe, positions)
    return np.sum((np.sqrt(frames + 1e-3) - np.sqrt(measured + 1e-3)) ** 2)


def ptychography_inputs(m):
    rng, shape = np.random.default_rng(0), (2 * m, 2 * m)
    r = (np.arange(m) - (m - 1) / 2) * 32 / m
    aperture = np.exp(-(r[:, None] ** 2 + r**2) / 80)
    positions = [(y, x) for y in range(0, m + 1, m // 4) for x in range(0, m + 1, m // 4)]
    measured = diffract(np.exp(1j * rng.normal(0, 0.5, shape)), aperture, positions)
    return rng.uniform(0.8, 1, shape), rng.normal(0, 0.2, shape), 5.0, aperture, positions, measured


def ptychography_in_jax(amplitude, phase, defocus, aperture, positions, measured):
    import jax
    import jax.numpy as jnp

    k = jnp.fft.fftfreq(len(aperture))
    lens = jnp.exp(-1j * np.pi * defocus * (k[:, None] ** 2 + k**2))
    probe = jnp.fft.ifft2(jnp.fft.fft2(aperture) * lens)
    obj = amplitude * jnp.exp(1j * phase)
    patches = jax.vmap(lambda at: jax.lax.dynamic_slice(obj, at, probe.shape))(positions)
    waves = jnp.fft.fftshift(jnp.fft.fft2(probe * patches, norm="ortho"), (1, 2))
    frames = waves.real**2 + waves.imag**2
    return jnp.sum((jnp.sqrt(frames + 1e-3) - jnp.sqrt(measured + 1e-3)) ** 2)


def schrodinger(control, g, x):
    """How far a moving trap leaves a condensate from its target, by split-step Fourier."""
    dx = x[1] - x[0]
    kinetic = np.exp(-0.5j * DT * (2 * np.pi * fftfreq(len(x), d=dx)) ** 2)
    psi = np.exp(-(x**2) / 2).astype(complex)
    psi /= np.linalg.norm(psi) * np.sqrt(dx)
    target = np.exp(-((x - 2) ** 2) / 2) / np.pi**0.25
    for u in control:
        trap = 0.5 * (x - u) ** 2
        psi *= np.exp(-0.5j * DT * (trap + g * np.abs(psi) ** 2))
        psi = ifft(kinetic * fft(psi))
        psi *= np.exp(-0.5j * DT * (trap + g * (psi.conj() * psi).real))
    return 1 - abs(np.vdot(target, psi) * dx) ** 2 + 1e-2 * np.sum(np.diff(control) ** 2)


def schrodinger_inputs(n):
    control = np.linspace(0, 2, 300) + 0.05 * np.random.default_rng(0).standard_normal(300)
    return control, 1.5, np.linspace(-LENGTH / 2, LENGTH / 2, n, endpoint=False)


def schrodinger_in_jax(control, g, x):
    import jax
    import jax.numpy as jnp

    dx = x[1] - x[0]
    kinetic = jnp.exp(-0.5j * DT * (2 * np.pi * jnp.fft.fftfreq(len(x)) / dx) ** 2)
    psi = jnp.exp(-(x**2) / 2).astype(complex)
    psi /= jnp.linalg.norm(psi) * jnp.sqrt(dx)
    target = jnp.exp(-((x - 2) ** 2) / 2) / np.pi**0.25

    def step(psi, u):
        def kicked(psi):
            return psi * jnp.exp(-0.5j * DT * (0.5 * (x - u) ** 2 + g * (psi.conj() * psi).real))

        return kicked(jnp.fft.ifft(kinetic * jnp.fft.fft(kicked(psi)))), None

    psi = jax.lax.scan(step, psi, control)[0]
    return 1 - abs(jnp.vdot(target, psi) * dx) ** 2 + 1e-2 * jnp.sum(jnp.diff(control) ** 2)


# For each: its twin in JAX, its inputs, their sizes, and the arguments that are differentiated.
PROGRAMS = {
    ptychography: (ptychography_in_jax, ptychography_inputs, (32, 128), (0, 1, 2)),
    schrodinger: (schrodinger_in_jax, schrodinger_inputs, (256, 2048), (0, 1)),
}


def measure(tool, program, size):
    twin, inputs, _, wrt = PROGRAMS[program]
    if tool == "jax":
        os.environ["JAX_PLATFORMS"] = "cpu"
        from peer_jax import _runner

        run = _runner(twin, inputs(size), wrt)
    else:
        run = partial(rg.value_and_grad(rg.jit(program), wrt), *inputs(size))
    gradient = np.concatenate([np.ravel(part) for part in run()[1]])
    return seconds_of(run, 15), gradient


def gradients():
    for program, (_, _, sizes, _) in PROGRAMS.items():
        for size in sizes:
            seconds, found = medians_apart(measure, ("retrograd", "jax"), program, size)
            error = np.linalg.norm(found["retrograd"] - found["jax"])
            assert error <= 1e-8 * np.linalg.norm(found["jax"]), "the gradients differ"
            report(f"{program.__name__} {size}", "JAX", *seconds.values())


def transforms():
    rg.set_num_threads(1)
    rng = np.random.default_rng(0)
    for function, shapes in (
        (scipy.fft.fft, [(256,), (4096,), (2**18,), (256, 256)]),
        (scipy.fft.fft2, [(32, 32), (512, 512)]),
        (scipy.fft.rfft, [(4096,)]),
        (scipy.fft.dct, [(4096,), (256, 256)]),
    ):
        ours = rg.jit(lambda a, function=function: function(a))
        for shape in shapes:
            a = rng.normal(size=shape) * (1 + 1j if function.__name__.startswith("fft") else 1)
            seconds = medians(partial(ours, a), partial(function, a), rounds=25)
            report(f"{function.__name__} {shape}", "SciPy", *seconds)


def report(name, peer, ours, theirs):
    times = f"retrograd {1e3 * ours:8.3f} ms  {peer} {1e3 * theirs:8.3f} ms"
    print(f"{name:20} {times}  {theirs / ours:.2f}x", flush=True)


if __name__ == "__main__":
    gradients()
    transforms()
