"""The README and docs/, as links, code blocks and commands."""

import functools
import itertools
import re
import shlex
from collections import Counter
from pathlib import Path

import typer
from markdown_it import MarkdownIt

from sweeper.cli.app import app

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
CLI = typer.main.get_command(app)


def name_of(page):
    return str(page.relative_to(ROOT))


@functools.cache
def _tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text("utf-8"))


def links(page):
    inline = (child for token in _tokens(page) for child in token.children or ())
    return [target for it in inline if (target := it.attrGet("href") or it.attrGet("src"))]


def anchors(page):
    """As GitHub makes them."""
    tokens, seen, found = _tokens(page), Counter(), set()
    for opening, heading in itertools.pairwise(tokens):
        if opening.type == "heading_open":
            text = "".join(it.content for it in heading.children).lower()
            slug = re.sub(r"[^\w -]", "", text).replace(" ", "-")
            found.add(f"{slug}-{seen[slug]}" if seen[slug] else slug)
            seen[slug] += 1
    return found


def blocks(page, language):
    return [it.content for it in _tokens(page) if it.type == "fence" and it.info == language]


def commands(page):
    """The words after `sweeper`, for each such line of the page's sh blocks."""
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    split = (shlex.split(line, comments=True) for line in lines)
    return [words[1:] for words in split if words[:1] == ["sweeper"]]


def parse(words):
    """The command's name and its parameters, by the real parser. Nothing is run."""
    if words[0].startswith("-"):  # these would act as they are parsed
        known = {name for it in CLI.get_params(CLI.context_class(CLI)) for name in it.opts}
        if unknown := set(words) - known - {"--help"}:
            raise ValueError(f"No such option: {min(unknown)}")
        return words[0], {}
    command, names, rest = CLI, [], list(words)
    while hasattr(command, "commands"):
        names.append(rest.pop(0))
        if (command := command.commands.get(names[-1])) is None:
            raise ValueError(f"No such command: {' '.join(names)}")
    return " ".join(names), command.make_context(names[-1], rest).params
