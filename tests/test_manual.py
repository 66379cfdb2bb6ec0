"""The examples, and every Python block of the manual, run as written."""

import re
import runpy
import sys
from pathlib import Path
from types import ModuleType

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parent.parent
PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_runs_and_its_links_lead_somewhere(page, tmp_path, monkeypatch):
    text = page.read_text(encoding="utf-8")
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []

    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "page", module := ModuleType("page"))
    for block in re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        exec(compile(block, page.name, "exec"), vars(module))
    plt.close("all")


@pytest.mark.parametrize(
    ("name", "n_lines", "expected"),
    [
        (
            "weather",
            28,
            ["sunny sunny rainy     0.008575215", "Viterbi: sunny sunny rainy 0.008575215"],
        ),
        ("boxes", 2, ["0.130218", "box 3, box 3, box 3, with probability 0.0147"]),
        (
            "three_dice",
            10,
            ["-30.237285", "D4 D6 D4 D6 D4 D8 D4 D6 D4 D4 D4 D6 D4 D6 D4", "8: 3/72"],
        ),
    ],
)
def test_example_prints_the_textbook_values(name, n_lines, expected, capsys):
    runpy.run_path(ROOT / "examples" / f"{name}.py")
    printed = capsys.readouterr().out
    assert len(printed.splitlines()) == n_lines
    assert [text for text in expected if text not in printed] == []
