"""Running several workers on one port, and replacing any that dies."""

import logging
import os
import signal
import time
from collections.abc import Callable
from socket import socket

from statordb.server.config import StartError
from statordb.server.worker import STOP_SIGNALS
from statordb.storage.protocol import StoreError

log = logging.getLogger(__name__)

Work = Callable[[socket, Callable[[], None], int], None]
"""A worker's life. It gets a socket, what to call once it serves, and a pipe that stops it."""

_RETRY_S = 1.0
_RESTART_GAP_S = 0.1


class Supervisor:
    def __init__(self, work: Work, listeners: list[socket]) -> None:
        """There is a worker for each listener, whose connections wait while it is replaced."""
        self._work = work
        self._listeners = listeners
        self._vacant = listeners.copy()
        self._workers: dict[int, socket] = {}
        # Only this process holds the writing end, so the workers stop however it ends.
        self._lifeline, self._lifeline_hold = os.pipe()

    def run(self, on_ready: Callable[[], None]) -> None:
        """Return after a stop signal, once every worker has exited."""
        signals = {*STOP_SIGNALS, signal.SIGCHLD}
        # macOS discards a signal whose action is to ignore it, even while it is blocked.
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.pthread_sigmask(signal.SIG_BLOCK, signals)
        try:
            if not self._start_workers():
                raise StartError("A worker could not start.")
            on_ready()
            while signal.sigwait(signals) == signal.SIGCHLD:
                self._reap()
                if not self._start_workers():
                    time.sleep(_RETRY_S)  # Its exit is the next SIGCHLD.
                time.sleep(_RESTART_GAP_S)  # One that dies at once must not take a whole core.
        finally:
            for listener in self._listeners:
                listener.close()
            os.close(self._lifeline_hold)
            for pid in self._workers:
                os.waitpid(pid, 0)

    def _reap(self) -> None:
        for pid in list(self._workers):
            exited, status = os.waitpid(pid, os.WNOHANG)
            if exited:
                self._vacant.append(self._workers.pop(pid))
                code = os.waitstatus_to_exitcode(status)
                log.warning("Worker %d exited with status %d, and will be replaced.", pid, code)

    def _start_workers(self) -> bool:
        """Fill every vacancy, and return whether all the new workers got as far as serving."""
        ready, tell_ready = os.pipe()
        vacant, self._vacant = self._vacant, []
        for listener in vacant:
            if (pid := os.fork()) == 0:
                os.close(ready)
                os._exit(self._be_worker(listener, tell_ready))
            self._workers[pid] = listener
        os.close(tell_ready)
        with open(ready, "rb") as pipe:
            return len(pipe.read()) == len(vacant)

    def _be_worker(self, listener: socket, tell_ready: int) -> int:
        def on_ready() -> None:
            # Stop signals have been held back until the loop can handle them.
            signal.pthread_sigmask(signal.SIG_SETMASK, ())
            os.write(tell_ready, b"!")
            os.close(tell_ready)

        os.close(self._lifeline_hold)
        for other in {*self._listeners} - {listener}:
            other.close()
        try:
            self._work(listener, on_ready, self._lifeline)
        except StoreError as error:
            log.error("%s", error)
        except BaseException:
            log.exception("A worker failed.")
        else:
            return 0
        return 1
