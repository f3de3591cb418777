import re
from pathlib import Path

import pytest

from trisl_jax.launch import arguments
from trisl_jax.training.method import build_method

ROOT = Path(__file__).parents[1]
EXAMPLES = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text("utf-8"), re.S)
PAGES = "\n".join(page.read_text("utf-8") for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])


@pytest.mark.parametrize("number", range(3))
def test_the_python_examples_run(number):
    exec(EXAMPLES[number], names := {})
    if "get_config" in names:
        config = names["get_config"]().to_dict()
        terms = build_method(config["views"], config["losses"]).terms
        assert set(terms) == {"alignment", "timestamp", "supcon", "cross_entropy"}


@pytest.mark.parametrize("line", re.findall(r"^trisl ((?:pdw|lpi) [^#\n]*)", PAGES, re.M))
def test_the_command_lines_parse(line):
    assert arguments.parse(line.split()).verb == line.split()[1]
