"""The read-eval-print loop of ``shell``, on prompt_toolkit."""

import signal
import sys
from contextlib import suppress

from prompt_toolkit import PromptSession
from prompt_toolkit.application import create_app_session_from_tty, get_app
from prompt_toolkit.enums import DEFAULT_BUFFER
from prompt_toolkit.filters import Condition, has_focus
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.lexers import PygmentsLexer
from pygments.lexers.sql import SqlLexer

from polyland.cli import error_messages, interrupts, terminal
from polyland.cli.shell.completion import SqlCompleter
from polyland.cli.shell.dot_commands import run_input
from polyland.cli.shell.history import PersistentHistory, get_history_path
from polyland.cli.shell.parsing import is_input_complete
from polyland.cli.shell.session import Session
from polyland.pipeline.failures import is_expected_error

_PROMPT = "polyland> "
_CONTINUATION_PROMPT = "...> ".rjust(len(_PROMPT))
_INDENTATION = "    "


def run_prompt_loop(session: Session) -> None:
    """Read and run input until Ctrl-D or ``.quit``."""
    terminal.print_warning(f"Warehouse {session.warehouse.path}. End a statement with ; or type .help", "dim")
    # If stdout is redirected, it gets only the results. Between the prompt and a query there is nothing to cancel.
    with (
        create_app_session_from_tty(),
        interrupts.use_interrupt_handler(signal.SIG_IGN),
        suppress(EOFError),
    ):
        _evaluate_inputs(session)


def _evaluate_inputs(session: Session) -> None:
    """Prompt for input and run it, until ``EOFError`` is raised."""
    completer = SqlCompleter(session)
    prompt_session: PromptSession[str] = PromptSession(
        _PROMPT,
        multiline=True,
        prompt_continuation=_CONTINUATION_PROMPT,
        history=PersistentHistory(get_history_path()),
        completer=completer,
        complete_while_typing=False,
        lexer=PygmentsLexer(SqlLexer),
        key_bindings=_create_key_bindings(),
    )
    while True:
        with suppress(KeyboardInterrupt):
            completer.clear_cache()
            evaluate_input(session, prompt_session.prompt())


def evaluate_input(session: Session, text: str) -> None:
    """Run ``text``. An error or Ctrl-C skips the rest of it, prints one message, and leaves the session usable."""
    try:
        with interrupts.cancel_on_interrupt(session.runner.connection.interrupt):
            run_input(session, text)
            session.note_transient_objects()
    except KeyboardInterrupt:
        sys.stdout.flush()
        terminal.print_warning("\nCancelled.")
    except Exception as error:
        if not is_expected_error(error):
            raise
        terminal.print_warning(f"Error: {error_messages.format_error_message(error)}", "red")


def _create_key_bindings() -> KeyBindings:
    """Create the bindings of Enter and Tab for statements of several lines."""
    bindings = KeyBindings()
    is_editing = has_focus(DEFAULT_BUFFER)

    @Condition
    def is_in_indentation() -> bool:
        """Return whether only white space precedes the cursor on its line."""
        return not get_app().current_buffer.document.current_line_before_cursor.strip()

    @bindings.add("enter", filter=is_editing)
    def handle_enter(event: KeyPressEvent) -> None:
        """Accept the selected completion, or else submit complete input, or else start a new line."""
        buffer = event.current_buffer
        if buffer.complete_state and buffer.complete_state.current_completion:
            buffer.complete_state = None
        elif is_input_complete(buffer.text):
            buffer.validate_and_handle()
        else:
            buffer.newline(copy_margin=False)

    @bindings.add("tab", filter=is_editing & is_in_indentation)
    def insert_indentation(event: KeyPressEvent) -> None:
        """Indent the line, so that a tab in a pasted script completes nothing."""
        event.current_buffer.insert_text(_INDENTATION)

    return bindings
