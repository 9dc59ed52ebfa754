"""`sweeper init`: writes a sweep file for a task or a command, or a task in Python."""

import json
import os
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, count
from pathlib import Path
from typing import TypedDict

import yaml

from sweeper.base.errors import BadInputError
from sweeper.base.python_values import plain
from sweeper.base.text import some_of
from sweeper.config.goal import Goal
from sweeper.config.secrets import masked, secrets_around
from sweeper.tools.init.command_file import command_file, with_data_dir
from sweeper.tools.init.draft import runs_elsewhere, tried_draft, unrun_draft
from sweeper.tools.init.gpu_space import space_for_this_card
from sweeper.tools.init.old_log import LoggedEpoch, logged_epochs, logged_output
from sweeper.tools.init.scores import Candidate, candidates_in, chosen
from sweeper.tools.init.task_template import TASK_FILE
from sweeper.training.custom.dataset_task import DatasetTask, own_data
from sweeper.training.registry import load_task, task_names
from sweeper.training.task import AnyTask
from sweeper.workload.observer import Observer

_NO_SCORE = (
    "No score was found in what it printed or wrote. Pass the log of a whole training as "
    "--from-log FILE, or say under `results` how it reports one."
)


@dataclass(frozen=True)
class InitRequest:
    """`words` are a task's name, a command, or none for a task in Python."""

    words: Sequence[str]
    data: Path | None = None
    output: Path | None = None
    log: Path | None = None
    metric: str | None = None
    runs: bool = True  # a command, briefly
    budget: str = "10m"
    needs_score: bool = False  # or else no file is written


class FoundScore(TypedDict):
    """A score that a command prints or writes, with its latest value."""

    name: str
    goal: Goal
    value: float
    line: str
    file: str | None
    program: str | None
    doubt: str | None


class InitDocument(TypedDict):
    """The JSON of `init`."""

    output: str | None
    run: str | None
    notes: Sequence[str]
    score: FoundScore | None
    other_scores: Sequence[FoundScore]
    epochs: Sequence[LoggedEpoch]


@dataclass(frozen=True)
class Starter:
    """A file that `init` wrote, the command that runs it, and what it found."""

    path: Path | None = None
    command: str | None = None
    notes: Sequence[str] = ()
    score: FoundScore | None = None
    others: Sequence[FoundScore] = ()
    epochs: Sequence[LoggedEpoch] = ()  # of a log

    def document(self) -> InitDocument:
        return InitDocument(
            output=str(self.path) if self.path else None,
            run=self.command,
            notes=self.notes,
            score=self.score,
            other_scores=self.others,
            epochs=self.epochs,
        )


def write_starter(request: InitRequest, observer: Observer) -> Starter:
    """Writes a new file. For a log without a command, it only says what the log holds."""
    words, data = request.words, request.data
    if data and not data.exists():
        raise BadInputError(f"the data path {data} does not exist.")
    if request.log and not words:
        return _of_a_log_alone(request.log, request.metric)
    is_command = bool(words) and _is_command(words)
    if not is_command and (request.log or request.metric):
        raise BadInputError("--from-log and --metric are for a command, which goes after `--`.")
    path = request.output or Path("sweep.yaml" if words else "my_task.py")
    if not words:
        if path.suffix != ".py":
            raise BadInputError(
                f"-o {path}: a task is a .py file. For a sweep file, name a task "
                f"({', '.join(task_names())}), or a command after `--`."
            )
        _create(path, TASK_FILE)
        run = ["sweeper", "run", f"{path}:MyTask", "--budget", "2m"]
        return Starter(path, shlex.join(run + (["--data", str(data)] if data else [])))
    if path.suffix.lower() not in (".yaml", ".yml"):
        raise BadInputError(f"-o {path}: a sweep file ends in .yaml.")
    settings = f"budget: {request.budget} # for the whole sweep; a real one wants hours\n"
    settings += f"data: {_quoted(_path_from(path.parent, data))}\n" if data else ""
    if is_command:
        return _for_command(request, path, settings, observer)
    task = load_task(words[0])
    gpu_space = space_for_this_card(words[0], data, observer)
    _create(path, _task_sweep_file(task, words[0], path.parent, settings, gpu_space))
    notes = [] if data or own_data(task) else ["It runs on demo data until you add `data:`."]
    return Starter(path, _run_line(path), notes)


def unused_path() -> Path:
    """sweep.yaml, or else sweep-2.yaml and so on."""
    names = chain(["sweep.yaml"], (f"sweep-{number}.yaml" for number in count(2)))
    return Path(next(name for name in names if not os.path.lexists(name)))


def _for_command(request: InitRequest, path: Path, settings: str, observer: Observer) -> Starter:
    words, log = request.words, request.log
    if os.path.lexists(path):  # before a run is spent on it
        raise _exists(path)
    if request.data:
        with_data_dir(list(words), request.data)
    if path.parent.resolve() != Path.cwd():
        settings += f"folder: {_quoted(_path_from(path.parent, Path()))} # where it runs\n"
    if request.runs and not log and not runs_elsewhere(words):
        draft = tried_draft(words, request.metric, observer)
    else:
        draft = unrun_draft(words, log, request.metric)
    secrets = secrets_around(words)
    found = _found(draft.candidates, draft.score, secrets)
    if log and draft.output and draft.score:
        found = replace(found, epochs=list(logged_epochs(log, draft.output, draft.score, secrets)))
    if not draft.score and (draft.candidates or request.needs_score):
        return found if draft.candidates else replace(found, notes=[_NO_SCORE])
    text, notes = command_file(draft, request.data, settings)
    if not draft.score:
        unrun = "Say under `results` how it prints its score, unless it prints `sweeper:` lines."
        notes.append(_NO_SCORE if draft.output else unrun)
    _create(path, text)
    return replace(found, path=path, command=_run_line(path), notes=notes)


def _of_a_log_alone(log: Path, metric: str | None) -> Starter:
    output = logged_output(log, writes_to_trial_dir=True)
    if not (candidates := candidates_in(output)):
        columns = [name for table in output.tables for name in table.rows[0]]
        where = f", whose columns are {some_of(columns, 8)}" if columns else ""
        raise BadInputError(f"no score was found in {log}{where}.")
    score, secrets = chosen(candidates, metric), secrets_around()
    found = _found(candidates, score, secrets)
    again = f"For a sweep file: sweeper init --from-log {shlex.quote(str(log))} -- COMMAND"
    epochs = list(logged_epochs(log, output, score, secrets)) if score else []
    return replace(found, epochs=epochs, notes=[again])


def _found(candidates: Sequence[Candidate], score: Candidate | None, secrets: set[str]) -> Starter:
    def described(candidate: Candidate) -> FoundScore:
        table, latest = candidate.table, candidate.scores[-1]
        return FoundScore(
            name=candidate.name,
            goal="minimize" if candidate.is_a_loss else "maximize",
            value=latest.score,
            line=masked(latest.text.strip(), secrets),
            file=table.path.name if table else None,
            program=candidate.program.title if candidate.program else None,
            doubt=candidate.doubt,
        )

    fitting = (it for it in candidates if not (score and it.doubt) or it.split == "validation")
    others = (
        it for it in fitting if not score or (it.name != score.name and it.table is score.table)
    )
    return Starter(score=described(score) if score else None, others=list(map(described, others)))


def _run_line(path: Path) -> str:
    return shlex.join(["sweeper", "run", str(path)])


def _exists(path: Path) -> BadInputError:
    return BadInputError(f"{path} exists, and is left alone. Name another with -o.")


def _is_command(words: Sequence[str]) -> bool:
    if len(words) > 1 and words[0] in task_names():
        raise BadInputError(f"{words[0]} is a task, and takes no {words[1]}. Data goes in --data.")
    return len(words) > 1 or (words[0] not in task_names() and bool(shutil.which(words[0])))


def _task_sweep_file(
    task: AnyTask, reference: str, folder: Path, settings: str, gpu_space: str | None
) -> str:
    file, _, class_name = reference.rpartition(":")
    written = f"{_path_from(folder, Path(file))}:{class_name}" if file else reference
    heading = f"# Run this with: sweeper run THIS_FILE\ntask: {_quoted(written)}\n{settings}"
    if gpu_space:
        return heading + gpu_space
    if task.space_file:  # with its comments, but for those that introduce it
        lines = task.space_file.read_text("utf-8").splitlines(keepends=True)
        while lines and lines[0].startswith("#"):
            del lines[0]
        replaced = ("task:", *(line.partition(" ")[0] for line in settings.splitlines()))
        return heading + "".join(it for it in lines if not it.startswith(replaced))
    if not isinstance(task, DatasetTask):
        return f"{heading}knobs:\n  lr: {{low: 1e-4, high: 1e-2, log: true}}\n"
    body = {"epochs": task.epochs, "baseline": task.baseline, "knobs": task.space}
    given = plain({key: it for key, it in body.items() if it}, class_name or reference)
    return heading + yaml.safe_dump(given, sort_keys=False, default_flow_style=None)


def _path_from(folder: Path, path: Path) -> str:
    """A path as seen from `folder`: relative, so that the project can move, unless outside it."""
    if not Path(os.path.abspath(path)).is_relative_to(Path.cwd()):  # noqa: PTH100  (keeps links)
        return str(path.resolve())
    return os.path.relpath(path, folder.resolve())


def _quoted(text: str) -> str:
    is_bare = text.replace("_", "").isalpha() and text.lower() != "null"
    return text if is_bare else json.dumps(text, ensure_ascii=False)


def _create(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        if os.path.lexists(path):
            raise _exists(path) from None
        raise BadInputError(f"cannot write {path}: {error.strerror}.") from None
