"""Machine code on disk, for later processes.

An entry is a checksum, a line of JSON and an object image, so reading one executes nothing. The
cache never raises: whatever is wrong with an entry or with the disk is just a miss.
"""

import hashlib
import json
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite
import numpy as np

from retrograd.runtime import loader, system

MOST_BYTES = 256 << 20
LEAST_CHARGE = 64 << 10  # for each entry, which bounds their number too
_CHECKSUM_BYTES = 32


class Entry(NamedTuple):
    facts: Any  # what JSON can hold
    image: bytes


def _contents(folder: Traversable) -> Iterator[bytes]:
    for each in sorted(folder.iterdir(), key=lambda each: each.name):
        if each.name.endswith((".py", ".pyc", ".ll")) and each.is_file():
            yield each.name.encode() + hashlib.sha256(each.read_bytes()).digest()
        elif each.name != "__pycache__" and each.is_dir():
            yield from _contents(each)


# Taken on import, since an upgrade may replace the files beneath a running process.
_COMPILER = hashlib.sha256(b"".join(_contents(resources.files("retrograd")))).hexdigest()


def key_for(*description: str) -> str:
    """The key of the code that this compiler makes, on this machine, for what is described."""
    tools = _COMPILER, sys.version, np.__version__, llvmlite.__version__, loader.host()
    return hashlib.sha256(json.dumps([tools, description]).encode()).hexdigest()


def folder() -> Path:
    """The cache's own folder, so that eviction cannot touch anything else."""
    if not (root := os.environ.get("RETROGRAD_CACHE_DIR")):
        root = os.path.join(system.cache_home(), "retrograd")
    return Path(os.path.expanduser(root), f"code-{system.user_id()}")


def load(key: str) -> Entry | None:
    path = folder() / key
    try:
        if not system.is_private(path.parent.lstat()):
            return None
        with path.open("rb") as file:
            if not system.is_private(os.fstat(file.fileno())):
                return None
            checksum, body = file.read(_CHECKSUM_BYTES), file.read()
    except OSError:
        return None
    if checksum != _checksum(key, body):
        return None
    with suppress(OSError):
        os.utime(path)
    facts, _, image = body.partition(b"\n")
    return Entry(json.loads(facts), image)


def store(key: str, entry: Entry, is_last: bool = True) -> None:
    """Store an entry. Only the last of several stores makes room."""
    path = folder() / key
    body = json.dumps(entry.facts).encode() + b"\n" + entry.image
    draft = path.with_suffix(f".{os.urandom(8).hex()}")
    with suppress(OSError):
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        if not system.is_private(path.parent.lstat()):
            return
        try:
            with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                file.write(_checksum(key, body) + body)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        if is_last:
            _evict(path.parent)


def _checksum(key: str, body: bytes) -> bytes:
    return hashlib.sha256(key.encode() + body).digest()


def _evict(folder: Path) -> None:
    """Keep the most recently used files that fit. Drafts of killed processes age out too."""
    files = []
    for file in os.scandir(folder):
        with suppress(FileNotFoundError):  # another process may be evicting
            status = file.stat()
            files.append((status.st_mtime_ns, status.st_size, file.path))
    total = 0
    for _, size, path in sorted(files, reverse=True):
        total += max(size, LEAST_CHARGE)
        if total > MOST_BYTES:
            Path(path).unlink(missing_ok=True)
