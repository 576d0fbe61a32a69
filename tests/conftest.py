import tempfile

import pytest

from retrograd.pipeline import Pipeline

Pipeline.verifying = True


@pytest.fixture(autouse=True)
def empty_cache(monkeypatch):
    """So that each test's programs are compiled and verified, with any settings that it patches."""
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.setenv("RETROGRAD_CACHE_DIR", folder)
        yield
