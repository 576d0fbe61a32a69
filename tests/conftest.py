import os
import signal
import tempfile

import pytest

from retrograd.compiler.pipeline import Pipeline

Pipeline.verifying = True
# A shell starts a background job with Ctrl-C ignored, and the tests that send it would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    choices = "cuda-sim", "cuda"
    parser.addoption("--device", choices=choices, default=choices[0], help="for tests/gpu")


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
