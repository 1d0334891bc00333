"""``polyland shell`` in a real pseudo-terminal. Each step waits for output, and none for a time."""

import os
import re
import sys
from contextlib import contextmanager

import pexpect

TIMEOUT_SECONDS = 120
PROMPT_START = "\x1b[?2004h"
"""The editor enables bracketed paste once for each prompt, when the terminal is in raw mode."""
UP_ARROW = "\x1b[A"
ENDLESS_SCAN = "FROM range(1e15::BIGINT) WHERE hash(range) = 1"


@contextmanager
def start_shell(warehouse, state_directory):
    """Yield a shell at its first prompt, in a terminal of 80 columns."""
    environment = os.environ | {"XDG_STATE_HOME": str(state_directory), "TERM": "xterm", "COLUMNS": "80"}
    # pexpect does not answer requests for the cursor position.
    environment["PROMPT_TOOLKIT_NO_CPR"] = "1"
    arguments = ["-m", "polyland", "shell", "-w", str(warehouse.path)]
    with pexpect.spawn(sys.executable, arguments, env=environment, encoding="utf-8", timeout=TIMEOUT_SECONDS) as shell:
        shell.expect_exact(PROMPT_START)
        yield shell


def send_until_prompt(shell, keys):
    """Send ``keys``, and return the output up to the next prompt."""
    shell.send(keys)
    shell.expect_exact(PROMPT_START)
    return shell.before


def wait_for_exit_code(shell):
    shell.expect(pexpect.EOF)
    return shell.wait()


def test_shell_in_pseudo_terminal(paper, tmp_path):
    with start_shell(paper, tmp_path) as shell:
        shell.send("SELECT upper(landscape) FROM distrib\t")
        shell.expect_exact("ution")
        shell.send("\r\tWHERE landscape = 'v\t")
        shell.expect_exact("acuum")
        output = send_until_prompt(shell, "' LIMIT 1;\r")
        assert "VACUUM" in output
        assert re.search(r"1 row \(\d+\.\d+ s\)", output)

        assert "will not last" in send_until_prompt(shell, "CREATE TABLE kept AS SELECT 6 * 7 AS answer;\r")

        # The first statement's summary shows that the second is next. The third must not run.
        for endless_statement in (f"SELECT count(*) {ENDLESS_SCAN}", f"CREATE TABLE lost AS {ENDLESS_SCAN}"):
            shell.send(f"SELECT 1; {endless_statement}; DROP TABLE kept;\r")
            shell.expect_exact("1 row (")
            assert "Cancelled" in send_until_prompt(shell, "\x03")

        send_until_prompt(shell, ".format csv\r")
        shell.send("FROM range(1e15::BIGINT);\r")
        shell.expect_exact("\n1000\r")
        assert "Cancelled" in send_until_prompt(shell, "\x03")

        send_until_prompt(shell, "SELECT 'unfinished\x03")
        assert "answer\r\n42\r\n" in send_until_prompt(shell, "FROM kept;\r")

        assert "\n1001\r" in send_until_prompt(shell, "\x1b[200~SELECT 1;\nSELECT 7 *\n143;\x1b[201~\r")
        shell.sendeof()
        assert wait_for_exit_code(shell) == 0

    with start_shell(paper, tmp_path) as shell:
        shell.expect_exact("polyland>")
        shell.send(UP_ARROW)
        shell.expect_exact("143")
        assert "1001" in send_until_prompt(shell, "\r")
        shell.send("exit\r")
        assert wait_for_exit_code(shell) == 0
