"""Ctrl-C that cancels one query, and not the process."""

import importlib
import sys
import time

import pytest

from polyland.cli.interrupts import cancel_on_interrupt

TIMEOUT_SECONDS = 60


def test_interrupt_during_import_is_raised_after_it(write, tmp_path, monkeypatch):
    write("import signal\nsignal.raise_signal(signal.SIGINT)\nis_complete = True\n", "interrupted_module.py")
    monkeypatch.syspath_prepend(tmp_path)

    with pytest.raises(KeyboardInterrupt), cancel_on_interrupt(lambda: None):
        importlib.import_module("interrupted_module")
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            time.sleep(0.001)

    assert sys.modules.pop("interrupted_module").is_complete
