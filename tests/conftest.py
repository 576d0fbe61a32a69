import tempfile

import pytest

from retrograd.pipeline import Pipeline

Pipeline.verifying = True


def pytest_configure(config):
    """The cache starts empty, so each distinct program is compiled, and verified, at least once."""
    folder, patch = tempfile.TemporaryDirectory(), pytest.MonkeyPatch()
    patch.setenv("RETROGRAD_CACHE_DIR", folder.name)
    config.add_cleanup(folder.cleanup)
    config.add_cleanup(patch.undo)
