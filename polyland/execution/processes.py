"""Runs work in another Python process, for what threads cannot parallelise: Python code, and numba's compiler.

Unlike a worker of multiprocessing, the child never imports the user's script, and it does not receive Ctrl-C. It is
killed when its parent is done with it. If the parent dies first, the child exits at its next result.
"""

import gc
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

_GC_THRESHOLD = 1_000_000
"""Imports and the compiler make long-lived objects, so frequent collections only cost time."""


@contextmanager
def run_in_subprocess[Result](task: Callable[[], Iterable[Result]]) -> Iterator[Iterator[Result]]:
    """Start ``task`` in a child process, and yield an iterator over its results as they arrive.

    The task and its results must be picklable. If the task fails, the iterator ends early.
    """
    with tempfile.TemporaryFile() as task_file:
        pickle.dump(task, task_file)
        task_file.seek(0)
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=task_file,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,
        )
    assert child.stdout
    with child:
        try:
            yield _read_results(child.stdout)
        finally:
            child.kill()


def _read_results(stream: IO[bytes]) -> Iterator[Any]:
    """Yield the pickled objects in ``stream``, until it ends or is truncated."""
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            yield pickle.load(stream)


def _run_child_task() -> None:
    """Run the task that is pickled on stdin, and pickle its results to stdout. What it prints goes to stderr."""
    gc.set_threshold(_GC_THRESHOLD)
    with suppress(BrokenPipeError), open(sys.stdout.fileno(), "wb", closefd=False) as result_stream:
        sys.stdout = sys.stderr
        task = pickle.load(sys.stdin.buffer)
        for result in task():
            pickle.dump(result, result_stream)
            result_stream.flush()


if __name__ == "__main__":
    _run_child_task()
