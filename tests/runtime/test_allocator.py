import llvmlite.binding as llvm
import pytest
from machine_code import compiled

from retrograd.ir.types import F64, I64
from retrograd.runtime import core, loader
from retrograd.runtime.memory import cached_bytes, empty_arena, measure_peak

GRID = 256 * 256


@pytest.fixture(scope="module")
def zeros():
    run = compiled([I64], lambda b, n: [b.alloc(F64, [n], zeroed=True)])
    return lambda n: run(n)[0]


def test_equal_grids_are_aligned_and_staggered(zeros):
    offsets = {grid.ctypes.data % 4096 for grid in [zeros(GRID) for _ in range(8)]}
    assert len(offsets) == 8
    assert all(offset % 64 == 0 for offset in offsets)


@pytest.mark.parametrize("size", [0, 1, 63, 64, 4095, 4096, 7672, GRID, 2**20])
def test_reused_memory_is_cleared(zeros, size):
    for _ in range(3):
        array = zeros(size)
        assert not array.any()
        array[:] = 1
        del array


def test_large_blocks_are_kept_for_the_next_call(zeros):
    empty_arena()
    zeros(GRID)
    assert 8 * GRID < cached_bytes() < 10 * GRID
    again = zeros(GRID)
    assert cached_bytes() == 0
    del again


def test_the_arena_is_bounded(zeros):
    limit = core.runtime().word("rg_arena_limit")
    usual, limit.value = limit.value, 40 * GRID
    try:
        empty_arena()
        for scale in range(1, 12):
            zeros(scale * GRID // 2)
            assert 0 < cached_bytes() <= limit.value
    finally:
        limit.value = usual


def test_a_peak_counts_only_its_own_block(zeros):
    earlier = zeros(1000)
    with measure_peak() as outer:
        del earlier
        zeros(500)
        kept = zeros(100)
        with measure_peak() as inner:
            zeros(10)
    assert (outer.bytes, inner.bytes, kept.nbytes) == (4000, 80, 800)


@pytest.mark.parametrize("architecture", ["x86_64", "aarch64"])
@pytest.mark.parametrize("system", ["linux", "darwin", "win32"])
def test_the_runtime_compiles_for_every_platform(system, architecture):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    vendor = {"linux": "unknown-linux-gnu", "darwin": "apple-darwin", "win32": "pc-windows-msvc"}
    machine = llvm.Target.from_triple(f"{architecture}-{vendor[system]}").create_target_machine(
        opt=0, reloc="pic", codemodel="small"
    )
    module = llvm.parse_assembly(core.source(system, architecture))
    module.verify()
    assert "rg_launch" in machine.emit_assembly(module)


def test_another_platform_is_refused():
    with pytest.raises(RuntimeError, match="not sunos5"):
        core.source("sunos5", loader.architecture())


@pytest.mark.parametrize("size", [128, 1000, 4000])
def test_modest_blocks_are_kept_too(zeros, size):
    empty_arena()
    zeros(size)
    assert 8 * size < cached_bytes() < 11 * size
