"""What a sweep leaves open, each with the command that would answer it."""

from dataclasses import dataclass
from pathlib import Path

from sweeper.config.knobs import format_knobs
from sweeper.config.option import write_duration
from sweeper.report.commands import command_line, resume_command
from sweeper.report.summary import untrained_values
from sweeper.state.front import default_pick
from sweeper.state.sweep import SweepState
from sweeper.state.trial import Trial
from sweeper.store.folder import SweepFolder

# Commands name this in place of the sweep's folder, which the page looks up when it is opened.
FOLDER = SweepFolder(Path("/@SWEEP_FOLDER@"))


@dataclass(frozen=True)
class Question:
    """Something that the page cannot tell, and the command that can."""

    text: str
    command: str


def missing_result(state: SweepState) -> Question | None:
    """How to get the pick or the baseline's score, if the sweep lacks one."""
    baseline, has_pick = state.baseline, default_pick(state) is not None
    if state.phase == "running":
        return None if has_pick else Question("To follow it:", command_line("show", FOLDER.path))
    if not has_pick:
        return Question("To go on with the sweep:", go_on_command(state))
    if baseline and baseline.metric is None and not baseline.has_failed:
        return Question("To train the baseline too:", go_on_command(state))
    return None


def go_on_command(state: SweepState) -> str:
    """The command that resumes a sweep, with more budget unless it was cut short."""
    is_spent = state.ended and state.ended.ending in ("budget", "trials", "space", "nothing_fits")
    if is_spent or state.elapsed_s >= state.budget_s:
        return resume_command(state, FOLDER)
    return command_line("resume", FOLDER.path)


def about_failure(state: SweepState, trial: Trial) -> list[Question]:
    """The commands that say more of why a trial failed."""
    log = f"tail -n 50 {FOLDER.log(trial.number)}"
    questions = [Question(f"Trial {trial.number}'s log:", log)]
    pick = default_pick(state)
    if trial.status == "host_oom" and state.ended and pick and not state.spec.command:
        changed = [name for name, value in trial.knobs.items() if value != pick.trial.knobs[name]]
        sets = [word for name in changed for word in ("--set", format_knobs(trial.knobs, [name]))]
        diagnose = command_line("diagnose", FOLDER.recommended, *sets)
        questions.append(Question("How much RAM it needs:", diagnose))
    return questions


def open_questions(state: SweepState) -> list[Question]:
    """The questions that readers usually have next."""
    if (pick := default_pick(state)) is None:
        return []
    limit = write_duration(float(f"{pick.epoch_time_s:.2g}"))
    questions = [
        Question(
            "Which trial is best under a limit of my own? Put in your epoch time.",
            command_line("recommend", FOLDER.path, "--max-epoch-time", limit),
        )
    ]
    if not state.ended:  # the others need recommended.yaml, and the machine to themselves
        return questions
    if untrained := untrained_values(state):
        questions.append(Question(f"{untrained} What would they score?", go_on_command(state)))
    asked = {
        "diagnose": "What holds the pick back, and what would speed it up?",
        "scale": "Would more GPUs pay?",
    }
    return questions + [
        Question(text, command_line(name, FOLDER.recommended)) for name, text in asked.items()
    ]
