from urllib.parse import unquote, urlsplit

import pytest

from tests.docs.manual import PAGES, ROOT, anchors, links, name_of


def targets(page):
    """Each relative link, the file that it names, and its anchor."""
    for link in links(page):
        if not (parts := urlsplit(link)).scheme:
            path = (page.parent / unquote(parts.path)).resolve() if parts.path else page
            yield link, path, unquote(parts.fragment)


def broken_links(page):
    return [
        link
        for link, path, anchor in targets(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_every_link_and_anchor_resolves(page):
    assert broken_links(page) == []


def test_a_missing_page_picture_or_heading_is_found(tmp_path):
    (page := tmp_path / "page.md").write_text(
        "## A sweep's `--out`\n\n[here](#a-sweeps---out) [gone](gone.md) ![plot](plot.png)\n\n"
        "| A |\n|---|\n| [no heading](page.md#folder) |\n\n```sh\n# folder\n```\n"
    )
    assert broken_links(page) == ["gone.md", "plot.png", "page.md#folder"]


def test_the_readme_leads_to_every_page():
    linked = {path for _, path, _ in targets(ROOT / "README.md")}
    assert [name_of(page) for page in PAGES[1:] if page.resolve() not in linked] == []
