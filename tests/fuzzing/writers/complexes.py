"""Writes arithmetic, stores, factorisations and Fourier transforms of complex numbers."""

import random
from dataclasses import replace

from fuzzing.samples import DERIVATIVES, Sample
from fuzzing.writers.contexts import sometimes_within
from fuzzing.writers.grammar import Grammar, parse

RULES = parse("""
arguments:
    n = $length; z = $layout; M = draw.floats(n, n) + 1j * draw.floats(n, n)
length:
    2 | 3 | draw.int(5, 10)
layout:
    draw.floats(n) + 1j * draw.floats(n) | (draw.floats(2 * n) + 1j * draw.floats(2 * n))[::-2]
index:
    0 | -1 | i | i - 1
stored:
    z | y | z[::-1] | M[$index] | M[:, $index]
real:
    a | x[$index] | c.real | $stored[$index].imag | $stored.real[$index]
    abs($number + 0.013) | ($number).imag | cmath.phase($number + 3) | np.linalg.norm($vector + 1)
number:
    c | c | $stored[$index] | (0.3 - 0.4j) | complex($real, $real)
    $number * $number | ($number - $real) | $number / (3j + $number) | cmath.$function($number / 2)
    ($number).conjugate() | ($number) ** 2 | (2 + $number / 3) ** $number | np.mean($vector)
    np.vdot($vector, $vector) / n | $vector @ $vector / n | cmath.rect($real, $real)
    np.linalg.det($matrix / n) | np.trace($matrix) / n | ($number if a > 0.5 else $number)
    (c if a < 0.5 else $real) * 1j | np.prod($vector) | np.polyval($vector, $number / 2)
function:
    exp | sin | cos | sinh | cosh | sqrt | tanh
reals:
    x | $stored.real | $stored.imag
    np.abs($vector + 0.013) | np.angle($vector + 3) | ($vector).imag | np.real($vector)
    np.fft.irfft(($vector)[: n // 2 + 1], n) | np.linalg.eigvalsh($hermitian)
    np.linalg.svdvals($matrix + np.diag(np.arange(n)))
vector:
    $stored | $stored | ($reals + 1j * $reals) | np.exp(1j * $reals)
    $vector * $vector | ($vector + $reals) / 2 | $vector * ($number) | np.$function($vector / 2)
    np.conj($vector) | np.log($vector + 4) | ($reals) / (4 - $vector) | np.cumsum($vector) / n
    np.fft.$transform($vector, norm='ortho') | np.fft.ifft($reals) | np.fft.fftshift($vector)
    np.fft.ifft($vector, n + 3)[:n] | np.fft.rfft($reals, 2 * n)[1:] / n | $matrix @ $vector / n
    np.linalg.solve($matrix + 2 * n * np.eye(n), $vector) | np.where(x > 0.2137, $vector, $reals)
    np.convolve($vector, $vector, 'same') / n | np.correlate($vector, $vector, 'same') / n
    np.roll($vector, 1) | ($reals).astype(complex) | np.einsum('ij,i->j', $matrix, $vector) / n
    np.sign($vector + 0.013) | np.array([e * c for e in $vector])
transform:
    fft | ifft
matrix:
    M | M.T | M.conj().T
    np.outer($vector, $vector) | $matrix @ $matrix / n | np.fft.fft2($matrix) / n | np.diag($vector)
    np.linalg.inv($matrix + 2 * n * np.eye(n)) | np.fft.ifft($matrix, axis=0) | $matrix * $reals
    np.linalg.cholesky($hermitian + 2 * n * np.eye(n)) | np.linalg.qr($matrix + n * np.eye(n))[0]
hermitian:
    (M + M.conj().T) | (M @ M.conj().T / n + np.diag($reals))
simple:
    c = $number | c $update $number | y = $vector | $stored[:] = $vector | y $update $vector
    | $stored[$index] $update $number | $stored[$index] = $real | $stored.imag[:] = $reals
    | $stored.real[$index] *= $real | M[:] = $matrix | y, z = z, y | x[:] = $reals
    | $stored[x > 0.2137] = $number | y.real = $reals
update:
    += | -= | *=
statement:
    $simple | $simple | $simple | for i in range(n): {$simple} | if abs(c) > 0.6137: {$simple}
    | for j in prange(n): {c += 0.1 * z[j] * x[j] * M[j, 0]}
    | for j in prange(n): {y[j] *= cmath.exp(1j * a * x[j])}
""")
PROGRAM = """
import cmath
import numpy as np
from retrograd import prange
def arguments(draw): {$arguments; return z, M, draw.floats(n), draw.float()}
def program(z, M, x, a): {
    n, i = len(z), 1; c = a * z[0]; y = z * x; $statement; $statement; out = $vector
    return (c * M[0, 1]).real + np.mean(np.sin(out.real + y.imag)), out.imag + z.real
}
"""


def draw(seed):
    rng = random.Random(seed)
    wrt = tuple(k for k in range(4) if rng.random() < 0.7) or (0,)
    checks = DERIVATIVES | {
        "jit": 14,
        "nested": 0,
        "inside": 0,
        "jacobian": 0,
    }  # which need reals
    sample = Sample(seed, "", wrt=wrt, calls=2).varied(**checks)
    source = Grammar(rng, RULES).source(PROGRAM, 1 if sample.costly else rng.choice([2, 2, 3]))
    return sometimes_within(replace(sample, source=source))
