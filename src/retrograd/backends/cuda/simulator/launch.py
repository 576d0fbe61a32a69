"""Runs a kernel's blocks in a shuffled order, and each block's threads in shuffled rounds.

In a round, some of the warps that are ready run until they next synchronise. Races are found from
what orders the accesses, not from how they fell, so one schedule shows those of all the others
that take the same branches.
"""

import ctypes
import os
import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from retrograd.backends.cpu.unit import Unit
from retrograd.backends.cuda.kernel import Kernel
from retrograd.backends.cuda.simulator.barriers import Barriers, SynchronisationError
from retrograd.backends.cuda.simulator.coroutines import compile_coroutines
from retrograd.backends.cuda.simulator.machine import (
    ADDRESS,
    COLUMNS,
    CONTEXT_WORDS,
    POISON,
    ROUND,
    SITE,
    THREAD,
    Integers,
    Machine,
    Site,
)
from retrograd.backends.cuda.simulator.races import Race, classify, describe, distinct, find_race
from retrograd.ir import ops
from retrograd.ir.nodes import Op
from retrograd.language.errors import RaceError
from retrograd.runtime import loader
from retrograd.runtime.context import HEADER_BYTES, Context
from retrograd.runtime.core import runtime

LOG_CAPACITY = 1 << 16
_ADDRESS = ctypes.c_void_p
_RunThreads = ctypes.PYFUNCTYPE(ctypes.c_bool, _ADDRESS, _ADDRESS, _ADDRESS, ctypes.c_int64)
_Release = ctypes.PYFUNCTYPE(None, _ADDRESS)


def simulate(host: Unit, kernels: Sequence[Kernel]) -> dict[Op, "Simulator"]:
    library, sites = compile_coroutines(host, kernels)
    return {kernel.op: Simulator(kernel, library, sites) for kernel in kernels}


class Simulator:
    """One kernel. Host code launches it through `@rg_call_python`."""

    def __init__(self, kernel: Kernel, library: loader.Library, sites: Sequence[Op]) -> None:
        self.kernel, self.library, self.sites = kernel, library, sites
        self.classes = classify(sites)

    def __call__(self, context_address: int, launch_address: int) -> bool:
        """Gives whether a check failed, as the context then says."""
        context = (ctypes.c_int64 * CONTEXT_WORDS).from_address(context_address)
        launch = _Launch(self, context, launch_address)
        try:
            failed = launch.run(ctypes.c_int64.from_address(launch_address).value)
        finally:
            launch.release()
        if failed:
            context[Context.FAILURE :] = launch.machine.context[Context.FAILURE :]
        return failed


def _seed() -> str:
    return os.environ.get("RETROGRAD_SIM_SEED") or "0"


class _Launch:
    def __init__(self, simulator: Simulator, context: Any, address: int) -> None:
        self.kernel, self.sites, self.classes = simulator.kernel, simulator.sites, simulator.classes
        self.library = simulator.library
        self.run_threads = _RunThreads(self.library.address("run_threads"))
        self.random = random.Random(_seed())
        self.stops = np.empty((self.kernel.width, 2), np.int64)
        self.shared = np.empty(self.kernel.shared_bytes, np.uint8)
        self.log = np.empty((LOG_CAPACITY, len(COLUMNS)), np.int64)
        self.drain = lambda *_: self._drain()
        self.machine = Machine(
            context=context,
            launch=address,
            width=self.kernel.width,
            shared=self.shared.ctypes.data,
            stops=self.stops.ctypes.data,
            log=self.log.ctypes.data,
            capacity=LOG_CAPACITY,
            drain=id(self.drain),
        )
        self.unchecked: list[Integers] = []  # the accesses since the block last met
        self.checked: list[Integers] = []  # its earlier ones, as other blocks see them
        self.buffers: list[tuple[int, int]] = []  # the owner and size of each that it allocated

    def run(self, blocks: int) -> bool:
        footprints = []
        for block in self.random.sample(range(blocks), max(blocks, 0)):
            if self._run_block(block):
                return True
            footprints.append(self._footprint())
            self._release_buffers()
        if blocks > 1 and (race := find_race(np.concatenate(footprints), self.classes, None)):
            raise self._race_error(race, "block", "")
        return False

    def release(self) -> None:
        self._drain()
        self._release_buffers()
        _Release(self.library.address("free_frames"))(self.machine.frames)
        del self.drain  # it would keep this in a cycle

    def _release_buffers(self) -> None:
        release = _Release(runtime().library.address("rg_release"))
        while self.buffers:
            release(self.buffers.pop()[0])

    # The schedule

    def _run_block(self, block: int) -> bool:
        self.machine.block, self.stops[:] = block, Site.UNSTARTED
        self.shared.fill(POISON)
        barriers = Barriers(block, self.kernel.width)
        # A warp keeps its pace, so that one can run far ahead of another.
        paces = [self.random.uniform(0.1, 1) for _ in range(barriers.warps)]
        failed = False
        try:
            while barriers.ready and not failed:
                ready = sorted(barriers.ready)
                bar = self.random.random() * max(paces[warp] for warp in ready)
                failed = self._run_round([warp for warp in ready if paces[warp] >= bar], barriers)
            if not failed:
                barriers.check_end()
        except SynchronisationError as fault:
            self._check_accesses(barriers)  # a race may be its cause
            raise fault from None
        self._check_accesses(barriers)
        return failed

    def _run_round(self, warps: list[int], barriers: Barriers) -> bool:
        machine, everyone = self.machine, range(self.kernel.width)
        threads = [t for warp in warps for t in everyone[warp * ops.WARP : (warp + 1) * ops.WARP]]
        self.random.shuffle(threads)
        order, machine.round = np.array(threads, np.int64), barriers.begin_round()
        kernel = self.library.address(self.kernel.symbol)
        if self.run_threads(ctypes.addressof(machine), kernel, order.ctypes.data, len(order)):
            return True
        self.random.shuffle(warps)
        met = False
        for warp in warps:
            site, id = self._stop_of(warp, barriers)
            if site == Site.FINISHED:
                barriers.finish(warp)
            else:
                met |= barriers.arrive(warp, self.sites[site], id)
        if met:
            self._check_accesses(barriers)
            barriers.forget_history()
        return False

    def _stop_of(self, warp: int, barriers: Barriers) -> list[int]:
        stops = self.stops[warp * ops.WARP : (warp + 1) * ops.WARP]
        if (stops != stops[0]).any():
            where = (self.sites[site] for site in stops[:, 0] if site >= 0)
            message = f"the threads of warp {warp} do not all reach the same barrier or flag"
            raise barriers.fault(message, *where)
        return list(stops[0].tolist())

    # The log

    def _drain(self) -> None:
        # Emptied first, so that an interrupt cannot list a buffer twice.
        log, self.machine.logged = self.log[: self.machine.logged], 0
        is_buffer = log[:, SITE] == Site.ALLOCATION
        self.buffers += [(owner, size) for owner, size, *_ in log[is_buffer].tolist() if owner]
        self.unchecked.append(distinct(log[~is_buffer]))

    def _check_accesses(self, barriers: Barriers) -> None:
        self._drain()
        log, self.unchecked = np.concatenate(self.unchecked), []
        if race := find_race(log, self.classes, barriers.ordering()):
            raise self._race_error(race, "thread", f"in block {barriers.block}, ")
        log = log[~self._is_shared(log[:, ADDRESS])]
        log[:, THREAD], log[:, ROUND] = barriers.block, 0
        self.checked.append(distinct(log))

    def _footprint(self) -> Integers:
        """What the block that has just ended did to memory that outlives it."""
        log, self.checked = distinct(np.concatenate(self.checked)), []
        edges = sorted(
            edge for owner, size in self.buffers for edge in (owner, owner + HEADER_BYTES + size)
        )
        outside: Integers = log[np.searchsorted(edges, log[:, ADDRESS], side="right") % 2 == 0]
        return outside

    def _is_shared(self, addresses: Integers) -> Any:
        offsets = addresses - self.machine.shared
        return (offsets >= 0) & (offsets < len(self.shared))

    def _race_error(self, race: Race, agent: str, scope: str) -> RaceError:
        first, second = (self.sites[row[SITE]] for row in race)
        memory = "shared" if self._is_shared(race.first[ADDRESS]) else "global"
        return RaceError(
            f"{scope}{agent} {race.first[THREAD]} {describe(first)} an element of {memory} memory "
            f"that {agent} {race.second[THREAD]} {describe(second)}, and nothing orders the two",
            first.at,
            second.at,
            hint="a loop marked independent=True must keep that promise",
        )
