import gc
import os
import signal
import tempfile
from collections import Counter
from itertools import filterfalse

import pytest

from retrograd.api import fallback
from retrograd.backends.cpu import Executable
from retrograd.compiler.pipeline import Pipeline
from retrograd.dispatch import dispatcher
from retrograd.frontend.core.history import history

Pipeline.verifying = True
# A shell starts a background job with Ctrl-C ignored, and the tests that send it would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    choices = "cuda-sim", "cuda"
    parser.addoption("--device", choices=choices, default=choices[0], help="for tests/gpu")
    parser.addoption("--full", action="store_true", help="every repeat, all of it optimised")


def pytest_collection_modifyitems(config, items):
    """Without `--full`, a heavy test runs only for its first `keep` sets of parameters."""
    seen, left_out = Counter(), []
    for item in items:
        if (mark := item.get_closest_marker("heavy")) and not config.getoption("full"):
            seen[item.function] += 1
            left_out += [item] if seen[item.function] > mark.kwargs.get("keep", 0) else []
    items[:] = filterfalse(set(left_out).__contains__, items)
    config.hook.pytest_deselected(items=left_out)


def pytest_collection_finish():
    """Every compilation ends in a collection of garbage, which need not visit the tests."""
    gc.freeze()


@pytest.fixture(autouse=True)
def optimisation(request):
    """LLVM is over a third of a compilation. `--full` keeps it, as it exposes a false `noalias`."""
    needed = request.config.getoption("full") or request.node.get_closest_marker("optimised")
    if Executable.hasty == bool(needed):
        Executable.hasty = not needed
        dispatcher._recent.cache_clear()


@pytest.fixture(autouse=True)
def tier(request, monkeypatch):
    """A test of the compiler must fail where the compiler does, and not pass by falling back."""
    if not (
        request.node.get_closest_marker("interpreted") or request.path.name == "test_manual.py"
    ):
        monkeypatch.setattr(fallback, "may_fall_back", lambda *_: False)


@pytest.fixture(autouse=True)
def empty_history(monkeypatch):
    """Whether a number is baked in must not depend on which tests came before."""
    monkeypatch.setattr(history, "_past", {})


def pytest_ignore_collect(collection_path, config):
    needs_hardware = collection_path.parts[-2:] == ("gpu", "test_libraries.py")
    return (needs_hardware and config.getoption("device") != "cuda") or None


@pytest.fixture
def device(request):
    return request.config.getoption("device")


def pytest_configure(config):
    """Keeps even what is compiled outside any test away from the user's own cache."""
    folder = tempfile.TemporaryDirectory()
    os.environ["RETROGRAD_CACHE_DIR"] = folder.name
    config.add_cleanup(folder.cleanup)


@pytest.fixture(autouse=True)
def empty_cache(monkeypatch):
    """So that each test's programs are compiled and verified, with any settings that it patches."""
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.setenv("RETROGRAD_CACHE_DIR", folder)
        yield
