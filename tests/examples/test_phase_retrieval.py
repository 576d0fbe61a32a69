import phase_retrieval
import pytest


@pytest.mark.heavy
def test_the_phase_is_found(tmp_path):
    picture = tmp_path / "phase.png"
    assert phase_retrieval.main(["--size", "48", "--out", str(picture)]) < 0.05
    assert picture.read_bytes().startswith(b"\x89PNG")
