"""Real arrays of PyTorch and CuPy. These need hardware; `tests/device` has stand-ins for them."""

import checks
import numpy as np
import pytest

import retrograd as rg


def stir(a):
    a *= 0.5
    return np.sum(np.sin(a))


@pytest.fixture(params=["torch", "cupy"])
def library(request):
    return pytest.importorskip(request.param)


def test_an_array_is_used_in_place_on_a_stream_of_its_own(library):
    x, is_torch = checks.wiggle(1000), library.__name__ == "torch"
    if is_torch and not library.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    stream = library.cuda.Stream()
    with library.cuda.stream(stream) if is_torch else stream:
        a = library.tensor(x, device="cuda") if is_torch else library.asarray(x)
        a *= 2
        gradient = rg.grad(stir)(a)
        assert type(gradient) is type(a)
        checks.agree([a.tolist(), gradient.tolist()], [x, 0.5 * np.cos(x)])
