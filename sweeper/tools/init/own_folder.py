"""Runs a script that writes its score to a fixed path in a folder of links, one for each trial."""

import re
import shlex
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

from sweeper.base.record import updated
from sweeper.config.placeholders import as_template
from sweeper.tools.init.scores import Candidate
from sweeper.tools.init.template import Template

_NOT_LINKED = ".git", "results", "mlflow.db", "mlflow-artifacts", "__pycache__"
_ABOVE = re.compile(r"(?<![\w./])(?:\./)?((?:\.\./){1,4}\w[\w.-]*)")
_SOURCES, _MOST_SOURCES = ("*.py", "*.y*ml", "*/*.py", "*/*.y*ml"), 200


def in_own_folder(
    template: Template, score: Candidate, written: list[Path]
) -> tuple[Template, Candidate]:
    """The command and its score, moved into the trial's folder if they must be.

    `written` are the files that a run leaves in the user's folder, which no trial may share.
    """
    if score.table is None or score.table.is_in_trial_dir or score.results.file is None:
        return template, score
    above = _paths_above(template.words)
    depth = max((path.count("../") for path in above), default=0)
    inside = "run/" * depth
    earlier = Path().glob(Path(score.results.file).parts[0])
    left_out = {*map(str, written), *map(str, earlier), *_NOT_LINKED}
    names = sorted(path.name for path in Path().iterdir() if path.name not in left_out)
    # A folder with a number in its name is one that the script makes for each run.
    folder = re.sub(r"^\.$|.*\d.*", "", str(score.table.path.parent))
    steps = [f'mkdir -p "$0"/{shlex.quote(inside + folder) if inside + folder else ""}']
    steps += [f'ln -srfn -t "$0"/{inside} -- {shlex.join(names)}'] if names else []
    steps += [f'ln -srfn -t "$0"/{"run/" * (depth - it.count("../"))} {it}' for it in above]
    moved = replace(
        template,
        setup=["sh", "-c", as_template(" && ".join(steps)), "{trial_dir}"],
        words=["env", "-C", f"{{trial_dir}}/{inside}".rstrip("/"), *template.words],
    )
    return moved, replace(score, results=updated(score.results, file=inside + score.results.file))


def _paths_above(words: list[str]) -> list[str]:
    """The paths such as `../data` that the command or the project's files name."""
    texts = list(words)
    for path in islice((it for kind in _SOURCES for it in Path().glob(kind)), _MOST_SOURCES):
        with suppress(OSError):
            texts.append(path.read_text(errors="replace"))
    return sorted({it for text in texts for it in _ABOVE.findall(text) if Path(it).exists()})
