"""The static types of the keywords, and the CLI's options, agree with the declarations."""

from typing import get_type_hints

import typer

from polyland.cli.main import create_app
from polyland.options import PROBLEM_OPTIONS
from polyland.pipeline.options import INGEST_OPTIONS, IngestKeywords

DECLARATIONS = INGEST_OPTIONS | PROBLEM_OPTIONS


def test_keyword_types_equal_declared_types():
    expected_types = {name: declaration.value_type for name, declaration in DECLARATIONS.items()}
    assert get_type_hints(IngestKeywords) == expected_types


def test_ingest_command_has_every_declared_option():
    command = typer.main.get_command(create_app()).commands["ingest"]
    help_by_name = {parameter.name: parameter.help for parameter in command.params if parameter.name in DECLARATIONS}
    assert help_by_name == {
        name: declaration.info.help for name, declaration in DECLARATIONS.items() if name != "policy"
    }
