"""The docstrings: their examples run, and docs/api.md is made from them."""

import doctest
import importlib
import inspect
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
API = runpy.run_path(str(ROOT / "docs/make_api.py"))
FOLDERS = {"trisl_jax": "trisl_jax", "lpi": "lpi", "configs": "trisl_jax.configs"}
WITH_EXAMPLES = [
    ".".join([package, *file.relative_to(ROOT / folder).with_suffix("").parts]).removesuffix(
        ".__init__"
    )
    for folder, package in FOLDERS.items()
    for file in sorted((ROOT / folder).rglob("*.py"))
    if ">>> " in file.read_text("utf-8")
]


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_the_examples_run(name, tmp_path, monkeypatch):
    runner = doctest.DebugRunner()
    for test in doctest.DocTestFinder().find(importlib.import_module(name)):
        (folder := tmp_path / test.name).mkdir()
        monkeypatch.chdir(folder)
        runner.run(test)
    assert runner.tries > 0


def test_every_public_function_has_its_arguments_and_an_example():
    functions = {
        f"{title}: {name}": thing.__doc__
        for title, name, thing in API["entries"]()
        if callable(thing) and not inspect.isclass(thing) and "." not in name
    }
    assert [
        name for name, text in functions.items() if "Args:" not in text or ">>>" not in text
    ] == []


def test_the_reference_is_up_to_date():
    assert (ROOT / "docs/api.md").read_text("utf-8") == API["page"](), "Run docs/make_api.py."
