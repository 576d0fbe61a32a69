"""Calls functions in another process, so that a crash or a hang ends only that process."""

import faulthandler
import gc
import itertools
import multiprocessing
import signal
import time

from retrograd.compiler.pipeline import Pipeline
from retrograd.dispatch import dispatcher

CALLS_BETWEEN_FREEZES = 50


class Lost(Exception):
    """The worker crashed or hung."""


def _serve(pipe):
    faulthandler.enable()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends its workers
    Pipeline.verifying = True
    for served in itertools.count():
        if served % CALLS_BETWEEN_FREEZES == 2:  # so that collections need not visit the modules
            dispatcher._recent.cache_clear()  # or they would visit hundreds of finished programs
            gc.unfreeze()
            gc.collect()
            gc.freeze()
        try:
            function, args = pipe.recv()
        except EOFError:
            return
        start = time.process_time()
        pipe.send((function(*args), time.process_time() - start))


class Worker:
    def __init__(self, patience):
        self.patience, self.process, self.cpu_seconds = patience, None, 0.0

    def call(self, function, *args):
        if self.process is None:
            context = multiprocessing.get_context("spawn")
            self.pipe, theirs = context.Pipe()
            self.process = context.Process(target=_serve, args=(theirs,), daemon=True)
            self.process.start()
            theirs.close()
        try:
            self.pipe.send((function, args))
            if self.pipe.poll(self.patience):
                result, seconds = self.pipe.recv()
                self.cpu_seconds += seconds
                return result
            fate = f"hang: no answer in {self.patience} s"
        except (EOFError, ConnectionError):
            self.process.join()
            fate = f"crash: exit code {self.process.exitcode}"
        self.close()
        raise Lost(fate)

    def close(self):
        if self.process is not None:
            self.process.kill()
            self.process.join()
            self.pipe.close()
            self.process = None
