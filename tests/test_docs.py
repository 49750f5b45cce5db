"""The manual's examples: Python blocks run, page by page, and YAML blocks are configs that run."""

import re
import sys
import types
from pathlib import Path

import pytest

import vfa_jax as vfa

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page(page, tmp_path, monkeypatch, unoptimized):
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8")):
        assert (page.parent / target).exists()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "example", example := types.ModuleType("example"))
    for code in blocks(page, "python"):
        exec(compile(code, page.name, "exec"), vars(example))
    for text in blocks(page, "yaml"):
        (tmp_path / "config.yaml").write_text(text, "utf-8")
        assert not vfa.sweep("config.yaml", overrides=["seeds=1", "points=2"]).diverged.all()
