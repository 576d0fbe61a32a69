import numpy as np
import pytest
import waveform_inversion

pytestmark = pytest.mark.optimised

SMALL = ["--size", "24", "--shots", "4", "--iterations", "8"]


@pytest.mark.heavy
def test_the_misfit_falls_tenfold(tmp_path):
    history = waveform_inversion.main([*SMALL, "--out", str(tmp_path / "result.png")])
    assert history[-1] < history[0] / 10
    assert (tmp_path / "result.png").read_bytes().startswith(b"\x89PNG")


def test_the_users_own_image(tmp_path):
    np.save(tmp_path / "mine.npy", np.arange(6).reshape(2, 3))
    flags = [str(tmp_path / "mine.npy"), *SMALL, "--out", str(tmp_path / "result.png")]
    history = waveform_inversion.main(flags)
    assert history[-1] < history[0] / 10


@pytest.mark.parametrize("image", [np.ones(4), np.ones((4, 4)), np.array([[0, np.nan]])])
def test_an_unusable_image_is_refused(tmp_path, image):
    np.save(tmp_path / "bad.npy", image)
    with pytest.raises(SystemExit, match="2-D array of finite numbers"):
        waveform_inversion.main([str(tmp_path / "bad.npy")])
