"""Handles Ctrl-C in the command's own process."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

from polyland.cli import terminal

INTERRUPT_EXIT_CODE = 130
_UNWIND_TIMEOUT_SECONDS = 0.7
"""After Ctrl-C, the time that the stack has to unwind before the process exits regardless."""
_RETRY_DELAY_SECONDS = 0.01

_interrupt_event = threading.Event()
_pending_result_event = threading.Event()


def handle_interrupt(*_: object) -> None:
    """Unwind the stack after Ctrl-C, without waiting for a compiler or a solver. The store is safe at any moment."""
    may_finish = _pending_result_event.is_set() and not _interrupt_event.is_set()
    _interrupt_event.set()
    terminal.create_console(stderr=True).show_cursor()
    if not may_finish:
        exit_timer = threading.Timer(_UNWIND_TIMEOUT_SECONDS, os._exit, [INTERRUPT_EXIT_CODE])
        exit_timer.daemon = True
        exit_timer.start()
    raise KeyboardInterrupt


def suspend_exit_timeout() -> None:
    """Give the command unlimited time to store its result after the first Ctrl-C. A second one ends the process."""
    _pending_result_event.set()


def was_interrupted() -> bool:
    """Return whether ``handle_interrupt`` has run."""
    return _interrupt_event.is_set()


@contextmanager
def use_interrupt_handler(handler: Callable[..., None] | signal.Handlers) -> Iterator[None]:
    """Make ``handler`` the handler of Ctrl-C within the context."""
    previous_handler = signal.signal(signal.SIGINT, handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous_handler)


@contextmanager
def cancel_on_interrupt(cancel: Callable[[], None]) -> Iterator[None]:
    """Within the context, make Ctrl-C call ``cancel`` and unwind the stack, without a timeout that ends the process.

    Raises:
        KeyboardInterrupt: After Ctrl-C, also where DuckDB has replaced it by an exception of its own.
    """
    cancellation_event = threading.Event()
    retry_timers: list[threading.Timer] = []

    def handle_cancellation(_signal_number: int, frame: FrameType | None) -> None:
        """Cancel the work of other threads, and interrupt this one as soon as it is not importing a module."""
        cancellation_event.set()
        cancel()
        if not _is_importing(frame):
            raise KeyboardInterrupt
        # An extension module such as pyarrow's cannot be imported again after an interrupted import.
        retry_timer = threading.Timer(_RETRY_DELAY_SECONDS, repeat_interrupt)
        retry_timers.append(retry_timer)
        retry_timer.start()

    def repeat_interrupt() -> None:
        """Raise the signal again. ``cancel`` first ends any wait of the main thread, in which no handler runs."""
        cancel()
        signal.raise_signal(signal.SIGINT)

    try:
        with use_interrupt_handler(handle_cancellation):
            yield
    except Exception:
        if cancellation_event.is_set():
            raise KeyboardInterrupt from None
        raise
    finally:
        for retry_timer in retry_timers:
            retry_timer.cancel()


def _is_importing(frame: FrameType | None) -> bool:
    """Return whether ``frame`` or one of its callers belongs to the import system."""
    while frame is not None:
        if frame.f_code.co_filename.startswith("<frozen importlib"):
            return True
        frame = frame.f_back
    return False
