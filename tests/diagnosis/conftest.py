import warnings

import pytest

import retrograd as rg
from retrograd.dispatch.dispatcher import Dispatcher
from retrograd.interpreted import runs


@pytest.fixture(params=["compiled", pytest.param("interpreted", marks=pytest.mark.interpreted)])
def either_tier(request, monkeypatch):
    """In the interpreted tier, only what it finds hot compiles."""
    prepare = Dispatcher.prepare

    def refusing(self, *given):
        if runs.current.get() is None:
            raise rg.CompileError("this test is of the other tier")
        return prepare(self, *given)

    if request.param == "interpreted":
        monkeypatch.setattr(Dispatcher, "prepare", refusing)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rg.InterpretedWarning)
        warnings.simplefilter("ignore", RuntimeWarning)
        yield request.param
