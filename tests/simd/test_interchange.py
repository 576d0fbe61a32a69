"""Loops that run across memory are exchanged, unless their order matters."""

import numpy as np
import pytest
from checks import Case, agree, check_gradient, wiggle

import retrograd as rg
from retrograd.schedule.simd import interchange


@pytest.fixture
def exchanged(monkeypatch):
    """The lines of the outer loops."""
    lines, exchange = [], interchange._Exchanger.exchanged

    def noted(self, outer, inner):
        lines.append(outer.at.line)
        return exchange(self, outer, inner)

    monkeypatch.setattr(interchange._Exchanger, "exchanged", noted)
    return lines


def by_columns(a):
    b, total = a.copy(), 0.0
    for j in range(b.shape[1]):
        for i in range(1, b.shape[0]):
            b[i, j] = 0.5 * b[i - 1, j] + b[i, j] ** 2
            total += b[i, j]
    return total


def from_the_next_row(a):
    b = a.copy()
    for j in range(1, b.shape[1]):
        for i in range(b.shape[0] - 1):
            b[i, j] = b[i + 1, j - 1] + 1
    return b


def squares(a):
    return np.sum(a * a * a)


def test_columns_become_rows(exchanged):
    check_gradient(Case(by_columns, lambda: (0.5 * wiggle((6, 9)),), (0,)))
    a = wiggle((6, 9))
    agree(rg.jit(by_columns)(a), by_columns(a))
    assert exchanged


def test_columns_that_wait_for_each_other_keep_their_order(exchanged):
    a = wiggle((6, 9))
    agree(rg.jit(from_the_next_row)(a), from_the_next_row(a))
    assert not exchanged


def test_any_strides(exchanged):
    for a in np.asfortranarray(wiggle((6, 9))), wiggle((6, 18))[:, ::2]:
        agree(rg.value_and_grad(squares)(a), (squares(a), 3 * a * a))
    assert exchanged
