"""Rules for the source tree that neither ruff nor import-linter can express."""

import doctest
import inspect
import re

import numpy as np
import pytest

import polyland
from polyland.pipeline.objective import Objective
from polyland.spaces.space import Space
from polyland.store.schema import VIEWS
from tests.helpers import ROOT

SOURCE_BY_PATH = {path: path.read_text() for path in ROOT.glob("polyland/**/*.py")}
KERNEL_PATHS = sorted(ROOT.glob("polyland/kernels/**/*.py"))
QUERY_PATHS = sorted(ROOT.glob("sql/**/*.sql"))
MODULES_OUTSIDE_THE_CACHE_KEY = ("polyland.errors", "polyland.array_types")
"""Kernels may import these, since compiled code takes nothing from them."""


def is_followed_by_cache_key(import_line):
    match = re.match(r"from (polyland\.[\w.]+) import", import_line)
    if not match:
        return False
    module_name = match[1]
    module_path = ROOT / f"{module_name.replace('.', '/')}.py"
    return module_name in MODULES_OUTSIDE_THE_CACHE_KEY or module_path in KERNEL_PATHS


def test_kernels_import_each_other_only_in_the_form_that_the_cache_key_follows():
    import_lines = []
    for path in KERNEL_PATHS:
        import_lines += re.findall(
            r"^ *(?:lazy )?(?:from|import) (?:polyland|\.).*", SOURCE_BY_PATH[path], re.MULTILINE
        )
    assert len(import_lines) > 30
    assert [line for line in import_lines if not is_followed_by_cache_key(line)] == []


def test_every_query_is_used():
    source = "".join(SOURCE_BY_PATH.values())
    names = [path.relative_to(ROOT / "sql").with_suffix("").as_posix() for path in QUERY_PATHS]
    assert len(names) > 30
    view_queries = [f"views/{view_name}" for view_name in VIEWS]
    assert [name for name in names if name not in view_queries and not re.search(f"[\"']{name}[\"']", source)] == []


def test_every_query_starts_with_a_comment():
    assert [path for path in QUERY_PATHS if not path.read_text().startswith("-- ")] == []


@pytest.mark.parametrize(
    "name", ["Warehouse", "Landscape", "Environment", "Dynamics", "Objective", "PolylandError", "Space"]
)
def test_docstring_example_of_a_class_runs(warehouse, name):
    namespace = {public_name: getattr(polyland, public_name) for public_name in polyland.__all__}
    namespace |= {"Space": Space, "Objective": Objective, "warehouse": warehouse, "np": np}
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(namespace[name]), namespace, name, None, 0)
    results = doctest.DocTestRunner().run(example)
    assert results.attempted > 0
    assert results.failed == 0
