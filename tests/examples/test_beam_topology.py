import beam_topology
import pytest


@pytest.mark.heavy
def test_the_beam_stiffens(tmp_path):
    picture = tmp_path / "beam.png"
    history = beam_topology.main(["--height", "12", "--steps", "30", "--out", str(picture)])
    assert history[-1] < history[0] / 4
    assert picture.read_bytes().startswith(b"\x89PNG")
