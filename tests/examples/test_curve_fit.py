import curve_fit
import numpy as np


def test_the_fit_finds_the_truth_within_its_errors(tmp_path):
    parameters, errors = curve_fit.main(["--samples", "20", "--out", str(tmp_path / "fit.png")])
    assert errors.max() < 0.1
    assert (np.abs(np.log(parameters / curve_fit.TRUTH)) < 3 * errors).all()
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")
