"""Links in the docs, and references to the docs from elsewhere, lead to a file and a heading that exist."""

import re

import pytest

from tests.build import DEPLOY
from tests.monitoring import ALERTS

ROOT = DEPLOY.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    """The anchors that GitHub gives the page's headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def resolves(link, folder, page=None):
    path, _, anchor = link.partition("#")
    target = folder / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    links = re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page))
    assert [link for link in links if not resolves(link, page.parent, page)] == []


def test_the_readme_links_to_every_page():
    assert [page.name for page in PAGES[1:] if f"](docs/{page.name})" not in prose(PAGES[0])] == []


def test_references_from_the_code_and_the_manifests_resolve():
    files = [*(ROOT / "extender").rglob("*.py"), *(path for path in DEPLOY.rglob("*") if path.is_file())]
    links = {link for path in files for link in re.findall(r"docs/[\w-]+\.md(?:#[\w-]+)?", path.read_text())}
    assert "docs/runbook.md" in links
    links |= {f"docs/runbook.md#{alert.lower()}" for alert in ALERTS}
    assert [link for link in links if not resolves(link, ROOT)] == []
