"""Runs a kernel's blocks in a shuffled order, and each block's threads in shuffled rounds.

In a round, some of the warps that are ready run until they next synchronise. Races are found from
what orders the accesses, not from how they fell, so one schedule shows those of all the others
that take the same branches.

A kernel that the compiler has proved free of races is watched only until it has made
`MOST_WATCHED` accesses. That is enough to test the proof, and lets large inputs run.
"""

import ctypes
import os
import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from retrograd.backends.cuda.kernel import Kernel
from retrograd.backends.cuda.simulator.barriers import Barriers, SynchronisationError
from retrograd.backends.cuda.simulator.machine import (
    ADDRESS,
    COLUMNS,
    DEVICE_BIT,
    OFFER,
    POISON,
    ROUND,
    SITE,
    THREAD,
    WHERE,
    Integers,
    Machine,
    Site,
)
from retrograd.backends.cuda.simulator.races import Race, describe, distinct, find_race
from retrograd.ir import ops
from retrograd.ir.nodes import Op
from retrograd.language.errors import RaceError, located
from retrograd.runtime import loader

LOG_CAPACITY = 1 << 16
MOST_WATCHED = 1 << 18
_ADDRESS = ctypes.c_void_p
_RunThreads = ctypes.PYFUNCTYPE(ctypes.c_bool, _ADDRESS, _ADDRESS, _ADDRESS, ctypes.c_int64)
_RunStraight = ctypes.PYFUNCTYPE(ctypes.c_bool, _ADDRESS, _ADDRESS, ctypes.c_int64)
_Free = ctypes.PYFUNCTYPE(None, _ADDRESS)
_LANES = np.arange(ops.WARP)


@dataclass
class SimulatedKernel:
    kernel: Kernel
    library: loader.Library
    sites: Sequence[Op]
    classes: Integers  # of the sites
    watched: int = 0  # accesses, over all of its launches
    address = 0  # compiled code cannot launch it

    @property
    def is_watched(self) -> bool:
        is_trusted = self.kernel.op.attr.proved
        return not is_trusted or (self.watched < MOST_WATCHED and self.kernel.width > 1)


def run_kernel(simulated: SimulatedKernel, blocks: int, parameters: int) -> None:
    launch = _Launch(simulated, parameters)
    try:
        launch.run(blocks)
    finally:
        launch.release()


def _seed() -> str:
    return os.environ.get("RETROGRAD_SIM_SEED") or "0"


class _Launch:
    def __init__(self, simulated: SimulatedKernel, parameters: int) -> None:
        self.simulated, self.kernel, self.library = simulated, simulated.kernel, simulated.library
        self.sites, self.classes = simulated.sites, simulated.classes
        self.run_threads = _RunThreads(self.library.address("run_threads"))
        self.random = random.Random(_seed())
        self.stops = np.empty((self.kernel.width, 2), np.int64)
        self.shared = np.empty(self.kernel.shared_bytes, np.uint8)
        self.log = np.empty((LOG_CAPACITY, len(COLUMNS)), np.int64)
        self.drain = lambda *_: self._drain()
        self.machine = Machine(
            parameters=parameters,
            width=self.kernel.width,
            shared=self.shared.ctypes.data | DEVICE_BIT,
            stops=self.stops.ctypes.data,
            log=self.log.ctypes.data,
            capacity=LOG_CAPACITY if simulated.is_watched else 0,
            drain=id(self.drain),
            stray=-1,
        )
        self.unchecked: list[Integers] = []  # the accesses since the block last met
        self.checked: list[Integers] = []  # all earlier ones, as other blocks see them

    def run(self, blocks: int) -> None:
        if not self.machine.capacity and not self.kernel.synchronises:
            run_straight = _RunStraight(self.library.address("run_straight"))
            kernel = self.library.address(self.kernel.symbol)
            if run_straight(ctypes.addressof(self.machine), kernel, blocks):
                raise self._stray_access()
            return
        for block in self.random.sample(range(blocks), blocks):
            self._run_block(block)
        log = np.concatenate(self.checked) if blocks > 1 and self.checked else self.log[:0]
        if race := find_race(log, self.classes, None):
            raise self._race_error(race, "block", "")

    def release(self) -> None:
        _Free(self.library.address("free_frames"))(self.machine.frames)
        del self.drain  # it would keep this in a cycle

    # The schedule

    def _run_block(self, block: int) -> None:
        self.machine.block, self.stops[:] = block, Site.UNSTARTED
        self.shared.fill(POISON)
        barriers = Barriers(block, self.kernel.width)
        # A warp keeps its pace, so that one can run far ahead of another.
        paces = [self.random.uniform(0.1, 1) for _ in range(barriers.warps)]
        try:
            while barriers.ready:
                ready = sorted(barriers.ready)
                bar = self.random.random() * max(paces[warp] for warp in ready)
                self._run_round([warp for warp in ready if paces[warp] >= bar], barriers)
            barriers.check_end()
        except SynchronisationError as fault:
            self._check_accesses(barriers)  # a race may be its cause
            raise fault from None
        self._check_accesses(barriers)

    def _run_round(self, warps: list[int], barriers: Barriers) -> None:
        machine, everyone = self.machine, range(self.kernel.width)
        threads = [t for warp in warps for t in everyone[warp * ops.WARP : (warp + 1) * ops.WARP]]
        self.random.shuffle(threads)
        order, machine.round = np.array(threads, np.int64), barriers.begin_round()
        kernel = self.library.address(self.kernel.symbol)
        if self.run_threads(ctypes.addressof(machine), kernel, order.ctypes.data, len(order)):
            raise self._stray_access()
        self.random.shuffle(warps)
        if any([self._move_on(warp, barriers) for warp in warps]):  # noqa: C419
            self.stops[:, OFFER] = self.stops[:, OFFER].any()
            self._check_accesses(barriers)
            barriers.forget_history()

    def _stray_access(self) -> RuntimeError:
        message = "a kernel has touched memory that is not on the device"
        return RuntimeError(located(message, self.sites[self.machine.stray].at))

    def _move_on(self, warp: int, barriers: Barriers) -> bool:
        """Deal with where a warp has stopped. Gives whether the whole block has now met."""
        stops = self.stops[warp * ops.WARP : (warp + 1) * ops.WARP]
        site, offer = stops[0].tolist()
        op = None if site == Site.FINISHED else self.sites[site]
        is_flag = op is not None and op.code in (ops.FLAG_SET, ops.FLAG_WAIT)
        if (stops[:, WHERE] != site).any() or (is_flag and (stops[:, OFFER] != offer).any()):
            where = (self.sites[site] for site in stops[:, WHERE] if site >= 0)
            message = f"the threads of warp {warp} do not all reach the same barrier or flag"
            raise barriers.fault(message, *where)
        if op is None:
            barriers.finish(warp)
        elif op.code is ops.SHUFFLE:
            stops[:, OFFER] = stops[_LANES ^ op.attr, OFFER]
        else:
            return barriers.arrive(warp, op, offer if is_flag else 0)
        return False

    # The log

    def _drain(self) -> None:
        log, self.machine.logged = self.log[: self.machine.logged], 0
        self.unchecked.append(distinct(log))
        self.simulated.watched += len(log)
        if not self.simulated.is_watched:
            self.machine.capacity = 0

    def _check_accesses(self, barriers: Barriers) -> None:
        if not self.machine.logged and not self.unchecked:
            return
        self._drain()
        log, self.unchecked = np.concatenate(self.unchecked), []
        if race := find_race(log, self.classes, barriers.ordering()):
            raise self._race_error(race, "thread", f"in block {barriers.block}, ")
        log = log[~self._is_shared(log[:, ADDRESS])]
        log[:, THREAD], log[:, ROUND] = barriers.block, 0
        self.checked.append(distinct(log))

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
