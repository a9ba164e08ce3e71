"""Where text workers run: the interface, and processes on this machine."""

import os
import signal
import subprocess
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import IO, Protocol

from accel_pipelines.common.processes import command_for
from accel_pipelines.common.resources import collecting_seldom
from accel_pipelines.jobs.workers.worker import TextWorker
from accel_pipelines.parallel.cores import usable_cores

_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "RAYON_NUM_THREADS": "1"}
_LENGTH_BYTES = 8


class Channel(Protocol):
    """To one `TextWorker`, which answers in turn."""

    def ask(self, message: bytes) -> Future[bytes]: ...

    def close(self) -> None: ...


class Hosts(Protocol):
    def limits(self, threads: int | None) -> tuple[int, int]:
        """The fewest and the most workers. `threads` are those that the caller has allowed."""

    def start(self) -> Channel: ...


class LocalHosts:
    def limits(self, threads: int | None) -> tuple[int, int]:
        cores = min(threads or usable_cores(), usable_cores())
        has_python = sys.executable and not getattr(sys, "frozen", False)
        return 0, cores if cores > 1 and has_python else 0

    def start(self) -> Channel:
        return ProcessChannel()


class ProcessChannel:
    """The process ends with its input, and so with the job, even one that is killed."""

    def __init__(self) -> None:
        self._process = subprocess.Popen(
            command_for(serve),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | _ONE_THREAD,
            start_new_session=True,  # Ctrl-C is for the job.
        )
        self._thread = ThreadPoolExecutor(1, "accel_pipelines text worker", _block_sigpipe)

    def ask(self, message: bytes) -> Future[bytes]:
        try:
            return self._thread.submit(self._exchange, message)
        except RuntimeError:  # The main thread has ended, and so does ours.
            self._thread.shutdown()
        step: Future[bytes] = Future()
        try:
            step.set_result(self._exchange(message))
        except (EOFError, OSError) as error:
            step.set_exception(error)
        return step

    def close(self) -> None:
        self._process.kill()
        self._thread.shutdown(cancel_futures=True)
        with suppress(OSError), self._process:
            pass

    def _exchange(self, message: bytes) -> bytes:
        assert self._process.stdin and self._process.stdout
        try:
            _write(self._process.stdin, message)
        except OSError:
            self._process.stdin.close()  # It tries the rest again, which no other thread should.
            raise
        return _read(self._process.stdout)


def _block_sigpipe() -> None:
    """A script may have set it to end the process."""
    if hasattr(signal, "pthread_sigmask"):
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGPIPE])


def serve() -> None:
    replies, worker = os.fdopen(os.dup(1), "wb"), TextWorker()
    os.dup2(2, 1)  # A library may print.
    with collecting_seldom(), suppress(EOFError):
        while True:
            _write(replies, worker.answer(_read(sys.stdin.buffer)))


def _write(stream: IO[bytes], message: bytes) -> None:
    stream.write(len(message).to_bytes(_LENGTH_BYTES, "big") + message)
    stream.flush()


def _read(stream: IO[bytes]) -> bytes:
    length = int.from_bytes(stream.read(_LENGTH_BYTES), "big")
    if not length or len(message := stream.read(length)) < length:
        raise EOFError("its process ended")
    return message
