"""Messages, warnings, clocks and progress bars happen once and in order, as in one plain call."""

import io
import logging
import time
import warnings

import numpy as np
import pytest
from tqdm import tqdm, trange

import retrograd as rg

LOGGER = logging.getLogger("housekeeping")


def chatty(x):
    seen = []
    for k, value in enumerate(x):
        seen.append(value)
        label = f"step {k:2d} of {x.shape}: {value:{6}.{2}f} " + "%5.1f%%" % value  # noqa: UP031
        try:
            if value < 0:
                raise ValueError("{} is negative".format(value))  # noqa: UP032
        except ValueError as error:
            print("skipped:", error)
        finally:
            print(label.upper(), seen, sep="|")
    LOGGER.warning("%d values", len(x))
    warnings.warn(f"the last is {x[-1]}", RuntimeWarning, stacklevel=1)
    return np.sum(x * x)


def test_messages_are_those_of_one_plain_call(capsys, caplog):
    def observed(f):
        caplog.clear()
        with pytest.warns(RuntimeWarning) as caught:
            f(np.array([1.5, -2.0, 3.25]))
        return capsys.readouterr().out, caplog.messages, [str(each.message) for each in caught]

    assert observed(rg.grad(rg.jit(chatty))) == observed(chatty)


def test_a_clock_can_be_read_and_returned():
    def timed(x):
        start = time.perf_counter()
        return x * x, (start, time.perf_counter() - start)

    before = time.perf_counter()
    slope, (start, elapsed) = rg.grad(rg.jit(timed), has_aux=True)(3.0)
    assert slope == 6.0
    assert before <= start <= start + elapsed <= time.perf_counter()


def test_nothing_may_depend_on_a_clock():
    with pytest.raises(rg.CompileError, match="clock"):
        rg.jit(lambda: time.time() > 0)()


def test_a_progress_bar_is_drawn():
    screen = io.StringIO()

    def stepped(x):
        for _ in trange(3, file=screen, desc="first"):
            x = x * 2
        bar = tqdm(range(4), file=screen)
        for k in bar:
            bar.set_description(f"x {k}")
            x = x + 1
        return x

    assert rg.value_and_grad(rg.jit(stepped))(1.0) == (12.0, 8.0)
    assert all(text in screen.getvalue() for text in ("first: 100%", "3/3", "x 3: 100%"))
