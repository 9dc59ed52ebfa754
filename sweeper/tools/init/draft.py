"""Works out all that a sweep file for a command needs, from a brief run of it or from a log."""

import ast
import itertools
import re
import shlex
import shutil
import socket
import subprocess
import textwrap
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from sweeper.base.errors import BadInputError, SweeperError
from sweeper.base.files import scratch_folder
from sweeper.config.knobs import KnobValues
from sweeper.config.placeholders import as_template, fill
from sweeper.config.secrets import masked, secrets_around, shown_arguments
from sweeper.script.hook import Cut
from sweeper.script.kept_files import Tryout, trying_out
from sweeper.script.programs.declared import literal
from sweeper.script.programs.typed import TypedCommand, read_command
from sweeper.tools.init.brief_run import Output, run_briefly
from sweeper.tools.init.figures import epoch_in
from sweeper.tools.init.old_log import logged_output
from sweeper.tools.init.own_folder import in_own_folder
from sweeper.tools.init.scores import Candidate, candidates_in, chosen
from sweeper.tools.init.template import Template, isolated, template_of
from sweeper.worker.errors import shows_failure
from sweeper.workload.observer import Observer

EPOCHS, STEPS = 2, 3
_MOST_EPOCHS = 25  # that a config may go without validating
_MORE_STEPS = 25  # for a script that divides its epoch into tenths
_COUNTING_S = 30.0  # for which a script that sets its own length may go on, to show that length
_USAGE_ERROR, _LINES_SHOWN = 2, 8
_ERROR = re.compile(r"^(\[rank\d+\]: )?(?!.*(ChildFailed|CalledProcess))[\w.]+(Error|Exception): ")
# What these start would outlive the brief run, or not be cut short.
_ELSEWHERE = {"docker", "podman", "nerdctl", "tao", "ssh", "sudo", "sbatch", "kubectl"}


@dataclass
class Draft:
    """What is known of a command."""

    command: TypedCommand
    template: Template
    notes: list[str]
    output: Output | None = None
    candidates: list[Candidate] = field(default_factory=list)
    score: Candidate | None = None


def unrun_draft(words: Sequence[str], log: Path | None, metric: str | None) -> Draft:
    """The draft for a command that is not run, with the `log` of an earlier training or none."""
    command, notes = isolated(_typed(words), "{trial_dir}")
    command = command.knowing(_in_config_files(command))
    has_folder = any("{trial_dir}" in word for word in command.words)
    output = logged_output(log, has_folder) if log else None
    candidates = candidates_in(output) if output else []
    score = chosen(candidates, metric) if output else None
    template = template_of(command)
    if score:
        template, score = in_own_folder(template, score, [])
    return Draft(command, template, notes, output, candidates, score)


def runs_elsewhere(words: Sequence[str]) -> bool:
    return Path(words[0]).name in _ELSEWHERE


def tried_draft(words: Sequence[str], metric: str | None, observer: Observer) -> Draft:
    """The draft for a command that has run briefly. Raises if it fails."""
    typed = _typed(words)
    _check_exists(typed)
    observer.note(f"Running it briefly, with {STEPS} steps an epoch, to see what it reports.")
    with scratch_folder() as scratch, trying_out(Path.cwd(), observer.note) as tryout:
        draft = _Trier(words, scratch, tryout, observer).draft(typed, metric)
        tables = (candidate.table for candidate in draft.candidates if candidate.table)
        tryout.results = {table.path for table in tables if not table.is_in_trial_dir}
        return draft


def epochs_in_all(output: Output) -> int | None:
    """The 30 of `Epoch 2/30`."""
    epochs = filter(None, (epoch_in(line.text) for line in reversed(output.lines)))
    return next((int(epoch["total"]) for epoch in epochs if epoch["total"]), None)


class _Trier:
    """Runs a command briefly, and again in another way where that may help."""

    def __init__(
        self, words: Sequence[str], scratch: Path, tryout: Tryout, observer: Observer
    ) -> None:
        self._tryout, self._observer = tryout, observer
        self._folders = (scratch / f"run-{number}" for number in itertools.count())
        self._cut, self._scales = Cut(None, steps=STEPS), True
        self._trial_dir, self._ran = scratch, list[str]()  # of the latest run
        self._secrets = secrets_around(words)

    def draft(self, typed: TypedCommand, metric: str | None) -> Draft:
        command, notes, output = self._first_run(typed)
        overridden = template_of(command, self._scales).changed
        saved = self._saved(command, output) or _in_config_files(command)
        command = command.knowing(saved, but=overridden)
        candidates = candidates_in(output)
        if not (metric or chosen(candidates, None)) and (added := command.format.if_unscored):
            other = read_command([*command.words, *added], Path()).knowing(saved, but=overridden)
            again = self._run(template_of(other, self._scales), self._is_scored(True))
            if not _has_failed(again) and chosen(found := candidates_in(again), None):
                command, output, candidates = other, again, found
                notes.append(f"It showed no score until it got {shlex.join(added)}.")
        score, template = chosen(candidates, metric), template_of(command, self._scales)
        sizes = ast.literal_eval(template.domains.get("image_size", "[]"))
        # Many a model takes only one size, and would fail in every trial but the baseline.
        if score and sizes and _has_failed(self._check(template, image_size=str(min(sizes)))):
            template, sizes = template_of(command, self._scales, resizes=False), []
            notes.append("The image size is no knob, as it failed with a smaller one.")
        is_untried = template.changed.keys() - overridden.keys() and not sizes
        if score:
            template, score = in_own_folder(template, score, output.written)
            if (is_untried or template.setup) and _has_failed(checked := self._check(template)):
                raise self._failure(checked)
        if not self._scales:
            notes.append("It failed with a shorter schedule, so short trials keep yours whole.")
        return Draft(command, template, notes, output, candidates, score)

    def _first_run(self, typed: TypedCommand) -> tuple[TypedCommand, list[str], Output]:
        place = "{trial_dir}"
        while True:
            command, notes = isolated(typed, place)
            template = template_of(command, self._scales)
            knows_length = template.takes_epochs or command.format.saves is not None
            output = self._run(template, self._is_scored(knows_length))
            if not _has_failed(output):
                # `--out first` may have been any word, until the run made a folder of it.
                if isolated(typed, place)[0].words != command.words:
                    continue
                return command, notes, output
            last_lines = " ".join(line.text for line in output.lines[-_LINES_SHOWN:])
            has_used_torch = output.exit_code != _USAGE_ERROR and (
                output.epochs or "ZeroDivision" in last_lines
            )
            if place == "{trial_dir}" and re.search(r"FileExists|already exists", last_lines):
                place += "/output"
            elif has_used_torch and self._cut.steps == STEPS:
                self._cut = Cut(output.training_loader, steps=_MORE_STEPS)
            elif self._scales and template.scaled and output.exit_code != _USAGE_ERROR:
                self._scales = False
            else:
                raise self._failure(output)

    def _is_scored(self, knows_length: bool) -> Callable[[Output], bool]:
        """When to stop a command that goes on for more epochs than it takes to see its score."""
        scored_at: list[float] = []

        def has_enough(output: Output) -> bool:
            if not scored_at and (output.epochs or EPOCHS + 1) > EPOCHS:
                score = chosen(candidates_in(output), None)
                if score and len(score.scores) >= EPOCHS + (output.epochs is None):
                    scored_at.append(time.monotonic())
            if knows_length and (output.epochs or 0) > _MOST_EPOCHS:
                return True
            return bool(scored_at) and (
                knows_length
                or epochs_in_all(output) is not None
                or time.monotonic() - scored_at[0] > _COUNTING_S
            )

        return has_enough

    def _check(self, template: Template, **knobs: str) -> Output:
        """Runs the command as trials will get it, to its end if that comes soon."""
        started_at = time.monotonic()

        def has_enough(output: Output) -> bool:
            is_unseen = output.epochs is None and time.monotonic() - started_at > 2 * _COUNTING_S
            return is_unseen or (output.epochs or 0) > EPOCHS

        return self._run(template, has_enough, **knobs)

    def _run(
        self, template: Template, has_enough: Callable[[Output], bool], **knobs: str
    ) -> Output:
        self._trial_dir = next(self._folders)
        values = template.baseline | knobs
        numbers = {name: int(it) for name, it in values.items() if it.isdecimal()}
        filled: KnobValues = {**values, **numbers, "epochs": EPOCHS, "seed": template.seed or 0}
        filled |= {"trial_dir": str(self._trial_dir), "port": _free_port()}
        words = [it for it in template.words if it != "{amp}" or values["amp"]]
        self._ran = [fill(word, filled) for word in words]
        self._trial_dir.mkdir()
        if template.setup:  # if it fails, so will the command
            subprocess.run([fill(word, filled) for word in template.setup], check=False)
        output = run_briefly(
            self._ran, self._trial_dir, self._cut, self._tryout, has_enough, self._show
        )
        if output.epochs is None and output.exit_code == 0 and template.takes_epochs:
            output.epochs = EPOCHS
        return output

    def _show(self, line: str) -> None:
        self._observer.working(textwrap.shorten(f"Running: {masked(line, self._secrets)}", 99))

    def _saved(self, command: TypedCommand, output: Output) -> dict[str, Any]:
        """The settings that the latest run has saved or printed."""
        style, saved = command.format, dict[str, Any]()
        for path in sorted(self._trial_dir.rglob(style.saves))[:1] if style.saves else ():
            saved = _settings_in(path)
        for name, pattern in style.prints.items():
            if match := next(filter(None, (pattern.search(it.text) for it in output.lines)), None):
                saved[name] = match[1]
        return saved

    def _failure(self, output: Output) -> SweeperError:
        # A launcher's summary follows the error of the rank that failed.
        errors = [at for at, line in enumerate(output.lines) if _ERROR.search(line.text)]
        shown = output.lines[: errors[-1] + 1 if errors else None][-_LINES_SHOWN:]
        tail = "".join(f"\n  {masked(line.text, self._secrets)[:200]}" for line in shown)
        return SweeperError(
            f"the brief run failed (exit code {output.exit_code}), so no file is written. To "
            f"write one without a run, pass --no-run or --from-log FILE.\n"
            f"It ran: {shown_arguments(self._ran)}\nIt printed:{tail}"
        )


def _typed(words: Sequence[str]) -> TypedCommand:
    variables = ["env"] if re.match(r"[A-Za-z_]\w*=", words[0]) else []
    return read_command([*variables, *map(as_template, words)], Path())


def _check_exists(command: TypedCommand) -> None:
    program, script = command.words[0], command.words[command.start]
    if not shutil.which(program):
        raise BadInputError(f"there is no program {program!r} to run.")
    if command.start == 1 and script.endswith(".py") and not Path(script).exists():
        raise BadInputError(f"there is no {script} in {Path.cwd()}.")


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


def _has_failed(output: Output) -> bool:
    if output.exit_code == 0 and not output.validates:
        return shows_failure([line.text for line in output.lines])
    return bool(output.exit_code)


def _in_config_files(command: TypedCommand) -> dict[str, Any]:
    """What a known program's config file sets, for want of a run that has saved it all."""
    files = command.config_files() if command.format.saves else []
    return _settings_in(Path(files[0])) if len(files) == 1 else {}


def _settings_in(path: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError, SyntaxError, yaml.YAMLError):
        if path.suffix != ".py":
            return found if isinstance(found := yaml.safe_load(path.read_bytes()), dict) else {}
        statements = (it for it in ast.parse(path.read_bytes()).body if isinstance(it, ast.Assign))
        return {ast.unparse(it.targets[0]): literal(it.value) for it in statements}
    return {}
