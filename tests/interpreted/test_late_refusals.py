"""A derivative falls back on the interpreted tier when compiled code refuses at run time."""

import numpy as np
import pytest

import retrograd as rg

pytestmark = [
    pytest.mark.interpreted,
    pytest.mark.heavy(keep=1),
    pytest.mark.filterwarnings("ignore::retrograd.InterpretedWarning"),
]

ONE = np.array([[0.5, -1.0, 2.0, 3.5, 0.25]])
TWO = np.vstack([ONE, ONE])
SLOPE = 2 * (ONE - ONE.mean()) / 4  # of the variance


def spread(rows):
    return np.sum(np.cov(rows))  # whose rank depends on the number of rows


def doubled(rows):
    rows *= 2
    return spread(rows)


def guarded(rows):
    try:
        return spread(rows)
    except NotImplementedError:
        return 0.0


def noisy(rows):
    print("once")
    return spread(rows)


def test_it_falls_back_however_many_calls_have_compiled():
    gradient = rg.grad(spread)
    for _ in range(4):
        np.testing.assert_allclose(gradient(TWO), [2 * SLOPE[0]] * 2)
    with pytest.warns(rg.InterpretedWarning, match="one variable"):
        np.testing.assert_allclose(gradient(ONE), SLOPE)
    np.testing.assert_allclose(gradient(ONE), SLOPE)


def test_an_argument_is_written_once():
    rows = ONE.copy()
    np.testing.assert_allclose(rg.grad(doubled)(rows), 4 * SLOPE)
    np.testing.assert_array_equal(rows, 2 * ONE)


def test_the_function_cannot_catch_the_refusal():
    np.testing.assert_allclose(rg.grad(guarded)(ONE), SLOPE)


def test_it_is_an_error_where_python_cannot_take_over(capsys):
    for function in (rg.jit(spread), rg.grad(spread, fallback=False), rg.grad(noisy)):
        with pytest.raises(NotImplementedError, match="one variable"):
            function(ONE)
    assert capsys.readouterr().out == "once\n"


@pytest.mark.heavy
def test_an_index_that_does_not_fit_the_type_of_its_other_path():
    def pick(x, w, k):
        return x[k - 1 if k < 1 else w[k]] ** 2

    args = np.arange(3.0), np.zeros(3, np.uint8), 0
    np.testing.assert_array_equal(rg.grad(pick)(*args), [0, 0, 4])
    with pytest.raises(OverflowError, match="on another path"):
        rg.jit(pick)(*args)


def test_a_polynomial_with_no_coefficients_has_the_shape_of_its_argument():
    def f(x, p):
        return np.sum(np.polyval(p, x) + x**2)

    with pytest.warns(rg.InterpretedWarning, match="no coefficients"):
        assert rg.grad(f)(np.ones(1), np.ones((0, 3))) == [2]
