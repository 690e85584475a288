import re
import runpy

from support import ROOT
from tuitbert.pipeline.cli import COMMANDS


def test_the_reference_is_current():
    generator = runpy.run_path(ROOT / "docs/generate_reference.py")
    assert generator["PAGE"].read_text() == generator["page"](), "run python docs/generate_reference.py"


def test_every_command_is_documented():
    page = (ROOT / "docs/commands.md").read_text()
    assert [each.__name__ for group in COMMANDS.values() for each in group if f"`{each.__name__}" not in page] == []


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
