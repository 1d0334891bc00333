"""Reports progress on stderr, with the rate and the remaining time."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

lazy import rich.progress as rich_progress

from polyland.cli.terminal import create_console, print_warning
from polyland.execution.progress import Advance

_DISPLAY_DELAY_SECONDS = 0.4
"""A step that finishes within this time displays no bar."""
_LOG_INTERVAL_SECONDS = 1.0
"""With the start-up of the process, this keeps a command from being silent for 2 seconds."""
_MIN_ELAPSED_SECONDS = 1e-9
"""Avoids a division by zero in the rate."""
_SI_PREFIXES = {"G": 1e9, "M": 1e6, "k": 1e3}


class _Step:
    """The amount of work that one step of a job has completed. It is the step's ``Advance`` and ``StatusDisplay``."""

    def __init__(self, label: str, total: int | None, unit: str) -> None:
        self.label = label
        self.total = total
        self.unit = unit
        self.completed = 0
        self.start_time = time.monotonic()
        self.on_advance: Callable[[], None] = lambda: None
        self._status = ""

    def __call__(self, amount: int) -> None:
        """Record ``amount`` of completed work."""
        self.completed += amount
        self.on_advance()

    def __str__(self) -> str:
        return self.format_status()

    def set_status(self, status: str) -> None:
        """Display ``status`` in place of the completed amount."""
        self._status = status

    def format_status(self) -> str:
        """Return the percentage, the rate and the remaining time or, if the total is unknown, the elapsed time."""
        elapsed_seconds = max(time.monotonic() - self.start_time, _MIN_ELAPSED_SECONDS)
        if not self.total:
            amount = f"{self.completed:,} {self.unit}" if self.completed else ""
            phrases = [self._status or amount, f"{elapsed_seconds:.0f} s"]
            return ", ".join(phrase for phrase in phrases if phrase)
        rate = self.completed / elapsed_seconds
        remaining_time = "?"
        if rate:
            remaining_seconds = round((self.total - self.completed) / rate)
            remaining_time = str(timedelta(seconds=remaining_seconds))
        return f"{self.completed / self.total:.0%}, {_format_rate(rate)} {self.unit}/s, {remaining_time} left"


class _StepLogger:
    """Logs the status of the innermost running step every ``_LOG_INTERVAL_SECONDS``, from its own thread."""

    def __init__(self) -> None:
        self.steps: list[_Step] = []
        self._stop_event = threading.Event()
        self._thread = threading.Thread(target=self._log_until_stopped, daemon=True)
        self._thread.start()

    def stop_logging(self) -> None:
        """End the thread, and wait for a line that it is writing."""
        self._stop_event.set()
        self._thread.join()

    def _log_until_stopped(self) -> None:
        """Log one line in each interval. A closed stream ends the logging, and not the job."""
        with suppress(OSError, ValueError):
            while not self._stop_event.wait(_LOG_INTERVAL_SECONDS):
                for step in self.steps[-1:]:
                    print_warning(f"{step.label}: {step.format_status()}", style="")


class _ProgressReporter:
    """A ``Progress`` that displays bars if stderr is a terminal, and otherwise logs a line at regular intervals."""

    def __init__(self) -> None:
        # Nested steps share the display or the logger of the outermost one.
        self._display: rich_progress.Progress | None = None
        self._logger: _StepLogger | None = None

    @contextmanager
    def __call__(self, label: str, total: int | None, unit: str) -> Iterator[Advance]:
        step = _Step(label, total, unit)
        is_terminal = self._display is not None or _can_display_bars()
        with self._display_bar(step) if is_terminal else self._log_step(step):
            yield step

    @contextmanager
    def _log_step(self, step: _Step) -> Iterator[None]:
        """Make ``step`` the one that is logged, until exit."""
        is_outermost = self._logger is None
        if self._logger is None:
            self._logger = _StepLogger()
        logger = self._logger
        logger.steps.append(step)
        try:
            yield
        finally:
            logger.steps.remove(step)
            if is_outermost:
                self._logger = None
                logger.stop_logging()

    @contextmanager
    def _display_bar(self, step: _Step) -> Iterator[None]:
        """Display a bar for ``step``, from ``_DISPLAY_DELAY_SECONDS`` after entry until exit."""
        is_outermost = self._display is None
        if self._display is None:
            self._display = _create_display()
        display = self._display
        task_id = display.add_task(step.label, total=step.total, step=step)
        step.on_advance = lambda: display.update(task_id, completed=step.completed)
        start_timer = threading.Timer(_DISPLAY_DELAY_SECONDS, display.start)
        start_timer.start()
        try:
            yield
        finally:
            start_timer.cancel()
            start_timer.join()
            display.remove_task(task_id)
            if is_outermost:
                self._display = None
                display.live.stop()


def _can_display_bars() -> bool:
    """Return whether stderr is a terminal that can redraw a line."""
    return sys.stderr.isatty() and not create_console(stderr=True).is_dumb_terminal


def _create_display() -> rich_progress.Progress:
    """Create a transient display on stderr, with a label, a bar and a status for each step."""
    return rich_progress.Progress(
        rich_progress.TextColumn("{task.description}", markup=False),
        rich_progress.BarColumn(),
        rich_progress.TextColumn("{task.fields[step]}", markup=False),
        console=create_console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )


def _format_rate(rate: float) -> str:
    """Format ``rate`` with one decimal and an SI prefix, such as "1.5 M"."""
    for prefix, factor in _SI_PREFIXES.items():
        if rate >= factor:
            return f"{rate / factor:.1f} {prefix}"
    return f"{rate:.1f}"


bars = _ProgressReporter()
"""The ``progress`` argument that the command line uses. It is public as ``polyland.bars``."""
