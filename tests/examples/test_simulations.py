import inverse_rendering
import numpy as np
import pendulum_swing_up
import pytest
import soft_body_throw
from PIL import Image

import retrograd as rg

pytestmark = pytest.mark.optimised


@pytest.mark.heavy
def test_the_soft_body_reaches_its_target(tmp_path):
    flags = ["--cells", "20", "--out", str(tmp_path / "throw.gif")]
    first, best = soft_body_throw.main(flags)
    assert best < first / 20
    with Image.open(tmp_path / "throw.gif") as film:
        assert film.n_frames >= soft_body_throw.FRAMES


@pytest.mark.heavy
def test_the_rendering_comes_to_match(tmp_path):
    flags = ["--pixels", "16", "--iterations", "60", "--out", str(tmp_path / "spheres.png")]
    assert inverse_rendering.main(flags) > 50
    assert (tmp_path / "spheres.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.heavy
def test_the_renderings_gradient_agrees_with_differences():
    photographs = rg.jit(inverse_rendering.render)(inverse_rendering.TRUTH, 16)
    x = inverse_rendering.first_guess().ravel() + np.random.default_rng(0).normal(0, 0.03, 28)
    _, gradient = rg.value_and_grad(inverse_rendering.mismatch)(x, photographs)
    f = rg.jit(inverse_rendering.mismatch)
    slopes = [(f(x + h, photographs) - f(x - h, photographs)) / 2e-7 for h in 1e-7 * np.eye(28)]
    np.testing.assert_allclose(gradient, slopes, atol=1e-4)


@pytest.mark.heavy
def test_the_chain_ends_upright_and_still(tmp_path):
    flags = ["--links", "2", "--iterations", "150", "--out", str(tmp_path / "chain.png")]
    final = pendulum_swing_up.main(flags)
    np.testing.assert_allclose(final, [[0, np.pi, np.pi], [0, 0, 0]], atol=0.05)
    assert (tmp_path / "chain.png").read_bytes().startswith(b"\x89PNG")
