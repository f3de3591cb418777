import re
from pathlib import Path

import matplotlib
import numpy as np
import pytest

from trisl_jax.launch import arguments
from trisl_jax.training.method import build_method

ROOT = Path(__file__).parents[1]
PAGES = {
    page: page.read_text("utf-8") for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
}
EXAMPLES = {
    f"{page.stem}-{number}": example
    for page, text in PAGES.items()
    for number, example in enumerate(re.findall(r"```python\n(.*?)```", text, re.S))
}
COMMANDS = re.findall(r"^trisl ((?:pdw|lpi|reproduce) [^#\n]*)", "\n".join(PAGES.values()), re.M)


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_python_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    np.ones(500, np.complex64).tofile("capture.cf32")
    Path("capture.csv").write_text("Time,PW (us)\n" + "".join(f"{30 * n},2\n" for n in range(50)))
    exec(EXAMPLES[name], names := {})
    if "get_config" in names:
        config = names["get_config"]().to_dict()
        terms = build_method(config).terms
        assert set(terms) == {"alignment", "timestamp", "supcon", "cross_entropy"}


@pytest.mark.parametrize("line", COMMANDS)
def test_the_command_lines_parse(line):
    assert arguments.parse(line.split()).verb in line.split()[:2]


def as_anchor(title):
    return re.sub(r"[^\w -]", "", title).lower().replace(" ", "-")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", PAGES[page]):
        target = (page.parent / file).resolve() if file else page
        assert target.exists(), file
        headings = re.findall(r"^#+ (.*)", PAGES.get(target, ""), re.M)
        assert not anchor or anchor in map(as_anchor, headings)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_tables_fit_a_terminal(page):
    assert [row for row in re.findall(r"^ *\|.*", PAGES[page], re.M) if len(row) > 120] == []
