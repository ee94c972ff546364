"""The processes of a dry run, which all end together when one of them has a verdict."""

from __future__ import annotations

import _thread
import contextlib
import glob
import os
import signal
import socket
import subprocess
import sys
import time
from typing import Callable, Iterator, NoReturn

_END, _MODEL_CALL = "end", "model"
_SECONDS_FOR_MAIN_PROCESS = 30
_UNPATCHED_EXIT = os._exit


class JobProcesses:
    """Finds the job's processes, and carries messages from the children to the main one.

    Args:
        job_id: Random text that is in the environment of each of them.
    """

    def __init__(self, job_id: str) -> None:
        self._job_id = job_id
        self._inboxes: dict[str, socket.socket] = {}

    def listen(self, on_end: Callable[[int], NoReturn]) -> None:
        """In the main process, calls `on_end` with the exit code if a child ends the job."""
        for subject in (_END, _MODEL_CALL):
            self._inboxes[subject] = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
            self._inboxes[subject].bind(self._address(subject))
        # The script's own thread may be blocked. This one is not in `threading.enumerate()`.
        _thread.start_new_thread(self._wait_for_end, (on_end,))

    def ask_main_process_to_end(self, code: int) -> None:
        """In a child, waits to be killed. Returns only if the main process does not respond."""
        with contextlib.suppress(OSError):
            self._send(_END, str(code))
            time.sleep(_SECONDS_FOR_MAIN_PROCESS)

    def announce_model_call(self) -> None:
        """In a child, tells the main process that it has run a model."""
        with contextlib.suppress(OSError):
            self._send(_MODEL_CALL, "")

    def has_child_run_a_model(self) -> bool:
        """In the main process, returns whether a child has called `announce_model_call`."""
        try:
            self._receive(_MODEL_CALL, socket.MSG_DONTWAIT)
        except OSError:
            return False
        return True

    def end_all(self, code: int) -> NoReturn:
        """Kills the job's other processes, and exits with this code.

        None may see another die and act on it. So the others are stopped first, and they are
        killed only once this process, with all its threads, has been replaced by a shell.
        """
        try:
            stopped = self._stop_others()
            for inbox in self._inboxes.values():
                if sys.platform != "linux":
                    os.remove(inbox.getsockname())
            if stopped:
                pids = " ".join(map(str, stopped))
                os.execv("/bin/sh", ["sh", "-c", f"kill -KILL {pids} 2>/dev/null; exit {code}"])
        finally:
            _UNPATCHED_EXIT(code)

    def _stop_others(self) -> set[int]:
        stopped: set[int] = set()
        while True:  # One of them may have just started another.
            running = set(_processes_with(self._job_id)) - stopped - {os.getpid()}
            if not running:
                return stopped
            for pid in running:
                with contextlib.suppress(OSError):
                    os.kill(pid, signal.SIGSTOP)
            stopped |= running

    def _address(self, subject: str) -> str:
        """Returns a socket's name. Other users can see it, so it holds only half of the id."""
        name = f"guarded-bert-{self._job_id[:16]}-{subject}"
        return f"\0{name}" if sys.platform == "linux" else f"/tmp/{name}"  # Linux needs no file.

    def _send(self, subject: str, text: str) -> None:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as outbox:
            message = f"{self._job_id} {text}".encode()
            outbox.sendto(message, socket.MSG_DONTWAIT, self._address(subject))

    def _receive(self, subject: str, flags: int = 0) -> bytes:
        while True:
            job_id, _, text = self._inboxes[subject].recv(256, flags).partition(b" ")
            if job_id == self._job_id.encode():
                return text

    def _wait_for_end(self, on_end: Callable[[int], NoReturn]) -> None:
        # The script's signals must interrupt the script's thread, and not this one.
        signal.pthread_sigmask(signal.SIG_BLOCK, list(signal.Signals))
        with contextlib.suppress(OSError):  # The script may close every descriptor.
            on_end(int(self._receive(_END)))


def _processes_with(text: str) -> Iterator[int]:
    """Yields the processes that were started with this text in their environment."""
    if sys.platform == "linux":
        for path in glob.glob("/proc/[0-9]*/environ"):
            with contextlib.suppress(OSError), open(path, "rb") as file:
                if text.encode() in file.read():
                    yield int(path.split("/")[2])
    else:
        command = ["ps", "-xEww", "-o", "pid=,command="]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as ps:
            lines = ps.communicate()[0].splitlines()
        pids = {int(line.split()[0]) for line in lines if text.encode() in line}
        yield from pids - {ps.pid}
