"""The disk cache saves compiling, and can never mislead."""

import errno
import linecache
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from differential import load

import retrograd as rg
from retrograd.compiler import pipeline
from retrograd.runtime import cache, loader

SOURCE = """
import retrograd as rg

class Negative(Exception):
    pass

SCALE = 3.0

def helper(a):
    return a * a

def f(x, i):
    if x[0] < 0:
        raise Negative(f"got {x[0]}")  # the first remark
    return SCALE * helper(x[i])

def spread(x, start):
    for i in rg.prange(4):
        x[i + int(start[0])] = i
"""
X = np.array([1.0, 2.0])


class Project:
    """Imports its file afresh each time, so that only the disk can remember code."""

    def __init__(self, path):
        self.path, self.compilations = path, 0

    def load(self, old="", new=""):
        return load(self.path, SOURCE.replace(old, new))

    def run(self, *edit, **options):
        """The result of `f`, and whether it was compiled."""
        before = self.compilations
        return rg.jit(self.load(*edit).f, **options)(X, 1), self.compilations > before


@pytest.fixture
def project(tmp_path, monkeypatch):
    rg.get_num_threads()  # so that the runtime is not among the entries
    monkeypatch.setenv("RETROGRAD_CACHE_DIR", str(tmp_path / "a cache"))
    project, compile_program = Project(tmp_path / "model.py"), pipeline.compile_program

    def counted(*args, **keywords):
        project.compilations += 1
        return compile_program(*args, **keywords)

    monkeypatch.setattr(pipeline, "compile_program", counted)
    return project


def entries():
    return sorted(cache.folder().iterdir())


def test_every_transform_is_compiled_once(project):
    for _ in range(2):
        f = project.load().f
        assert rg.jit(f)(X, 1) == 12
        assert rg.grad(f)(X, 1).tolist() == [0, 12]
        assert rg.vjp(f, X, 1)[1](2.0)[0].tolist() == [0, 24]
        assert rg.hvp(f, (X, 1), np.ones(2)).tolist() == [0, 6]
        assert project.compilations == len(entries()) == 4
    assert "fmul" in rg.explain(f, X, 1).llvm


def test_edits_and_options_lead_to_a_rebuild(project):
    assert project.run() == (12, True)
    assert project.run("a * a", "a - 1") == (3, True)
    assert project.run("3.0", "5.0") == (20, True)
    assert project.run(strict_float=True) == (12, True)
    assert project.run() == (12, False)


@pytest.mark.parametrize(
    ("owner", "name", "value"),
    [
        (loader, "host", lambda: "another CPU"),
        (cache, "_COMPILER", "edited"),
        (cache.llvmlite, "__version__", "0"),
        (np, "__version__", "0"),
        (sys, "version", "0"),
    ],
)
def test_another_machine_or_version_leads_to_a_rebuild(project, monkeypatch, owner, name, value):
    project.run()
    monkeypatch.setattr(owner, name, value)
    assert project.run() == (12, True)


def test_errors_have_todays_class_and_quote_todays_source(project):
    project.run()
    module = project.load("the first remark", "a later, longer remark")
    linecache.checkcache()
    with pytest.raises(module.Negative, match=r"(?s)got -1.0.*line 14.*a later, longer remark"):
        rg.jit(module.f)(-X, 1)
    with pytest.raises(IndexError, match="index 5 is out of bounds"):
        rg.jit(module.f)(X, 5)
    assert project.compilations == 1


def test_warnings_from_compiled_code_survive(project):
    for _ in range(2):
        with pytest.warns(rg.SerialLoopWarning, match="prange"):
            rg.jit(project.load().spread)(np.zeros(4), np.array([-2.0]))
    assert project.compilations == 1


def test_exceptions_that_share_a_name_are_not_confused(project):
    first, second = (type("Twin", (Exception,), {}) for _ in range(2))

    def make():
        def choose(k):
            if k:
                raise first
            raise second

        return rg.jit(choose)

    for _ in range(2):
        for k, expected in enumerate((second, first)):
            with pytest.raises(expected):
                make()(k)


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-1], lambda data: data[:-50] + b"?" + data[-49:]],
)
def test_a_damaged_entry_is_replaced(project, damage):
    project.run()
    (entry,) = entries()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [project.run(), project.run()] == [(12, True), (12, False)]


def test_an_entry_under_the_wrong_name_is_ignored(project):
    project.run(), project.run("3.0", "5.0")
    os.replace(*entries())
    assert [project.run()[0], project.run("3.0", "5.0")[0]] == [12, 20]


def test_it_is_private_and_trusts_nothing_that_is_not(project):
    project.run()
    for path in (*entries(), cache.folder()):
        assert path.stat().st_mode & 0o077 == 0
        path.chmod(0o777)
        assert project.run() == (12, True)


def test_a_full_disk_leaves_nothing_behind(project, monkeypatch):
    def fail(*args):
        raise OSError(errno.ENOSPC, "full")

    monkeypatch.setattr(Path, "replace", fail)
    assert project.run() == (12, True)
    assert not entries()


def test_a_read_only_disk_still_serves_what_it_has(project, monkeypatch):
    def fail(*args):
        raise OSError(errno.EROFS, "read-only")

    project.run()
    with monkeypatch.context() as disk:
        disk.setattr(os, "open", fail)
        disk.setattr(os, "utime", fail)
        assert [project.run(), project.run("3.0", "5.0")] == [(12, False), (20, True)]
    assert len(entries()) == 1


def test_a_folder_that_cannot_be_made_is_no_error(project, monkeypatch):
    monkeypatch.setenv("RETROGRAD_CACHE_DIR", str(project.path / "beneath a file"))
    assert project.run() == project.run() == (12, True)


def test_the_least_recently_used_entries_go(project, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 3 * cache.LEAST_CHARGE)
    for age, key in enumerate("abc"):
        cache.store(key, cache.Entry(None, b"code"))
        os.utime(cache.folder() / key, (age, age))
    assert cache.load("a") == (None, b"code")
    cache.store("d", cache.Entry(None, b"code"))
    assert [entry.name for entry in entries()] == ["a", "c", "d"]


@pytest.mark.heavy
def test_racing_processes_leave_code_that_another_can_use(project):
    def start(setup=""):
        call = "print(retrograd.jit(model.f)(numpy.arange(3.0), 2))"
        command = [sys.executable, "-c", f"import model, numpy, retrograd\n{setup}\n{call}"]
        return subprocess.Popen(command, cwd=project.path.parent, stdout=subprocess.PIPE)

    project.load()
    assert [racer.communicate()[0] for racer in (start(), start())] == [b"12.0\n"] * 2
    assert start("del retrograd.compiler.pipeline.compile_program").communicate()[0] == b"12.0\n"
