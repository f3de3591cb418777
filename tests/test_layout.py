import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
ABOVE = ("trisl_jax.launch", "trisl_jax.configs")


def imports(file):
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("package", ["lpi", "trisl_jax"])
def test_imports_run_one_way(package):
    files = list((ROOT / package).rglob("*.py"))
    assert files
    for file in files:
        track = (
            "lpi"
            if package == "lpi"
            else "trisl_jax.pdw" * ("pdw" in file.parts[len(ROOT.parts) :])
        )
        banned = (*ABOVE, *({"lpi", "trisl_jax.pdw"} - {track}))
        assert not [name for name in imports(file) if name.startswith(banned)], file
