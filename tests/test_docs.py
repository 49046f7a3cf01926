"""The manual's examples run, its links lead somewhere, and the public surface is what it says."""

import re
import shlex

import pytest

from scripts.api_reference import page
from tests import tiny
from tests.support import ROOT, run

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# The examples are for GPT-2. They run here on a tiny model, with sizes to suit it.
SMALLER = {
    "layer=8": "layer=2",
    "--layer 8": "--layer 2",
    "--layers 8": "--layers 2",
    "--layer 6,8": "--layer 1,2",
    "706": "4",
    '" song"': '" a"',
    '" word"': '" the"',
    "768": str(tiny.WIDTH),
    "factors=30": "factors=5",
    "--factors 30": "--factors 5",
}


def test_the_public_surface_is_pinned():
    assert page() + "\n" == (ROOT / "docs/api.md").read_text(encoding="utf-8")


@pytest.mark.filterwarnings("ignore::varilens.VarilensWarning")
@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_examples_and_links(path, example_folder):
    text = path.read_text(encoding="utf-8")
    for target in re.findall(r"\]\(([^)#:]+)[)#]", text):
        assert (path.parent / target).exists(), target
    namespace = {}
    for language, code in re.findall(r"```(python|console)\n(.*?)```", text, re.DOTALL):
        for old, new in SMALLER.items():
            code = code.replace(old, new)
        if language == "python":
            exec(code, namespace)
        for command in re.findall(r"^\$ varilens (.*)", code, re.MULTILINE):
            result = run(*shlex.split(command, comments=True))
            assert result.exit_code == 0, result.output
