"""What the finalists' runs on more data or over more epochs showed, in sentences."""

from sweeper.base.text import some_of
from sweeper.config.goal import format_metric
from sweeper.config.knobs import format_value
from sweeper.config.variation import is_batch_size
from sweeper.report.comparison import describe_gain, name_of, short_name
from sweeper.report.fidelity import describe_fidelity
from sweeper.report.statistics.headline import Estimate
from sweeper.report.statistics.intervals import Intervals
from sweeper.state.front import overruled
from sweeper.state.sweep import SweepState
from sweeper.state.trial import Trial


def higher_fidelity_note(state: SweepState, pick: Trial) -> str | None:
    anchor, finalists = state.anchor, _finalists(state, pick)
    if not (finalists and anchor and state.spec.has_metric):
        return None
    results = []
    for trial in finalists:
        roles = ["this one"] * (trial is pick)
        if trial.training == anchor.training:
            roles.append(short_name(anchor))
        name = f"trial {trial.number}" + (f" ({', '.join(roles)})" if roles else "")
        score = trial.higher_score
        results.append(f"{name} {f'scores {format_metric(score.metric)}' if score else 'failed'}")
    fidelity = describe_fidelity(state, state.higher_fidelity)
    sentences = [f"In one run each {fidelity}, {', '.join(results)}."]
    ours, theirs = pick.higher_score, anchor.higher_score
    if ours and theirs and pick.training != anchor.training:
        change = ours.metric - theirs.metric
        gain = Estimate(change, change, Intervals.for_sweep(state).between_runs(ours, theirs))
        against = name_of(state, anchor)
        sentences.append(f"There it {describe_gain(state, pick, gain)} against {against}.")
    beaten = {trial.training for trial in overruled(state)}
    if numbers := [str(trial.number) for trial in finalists if trial.training in beaten]:
        who = f"Trial{'s' if numbers[1:] else ''} {some_of(numbers)}"
        sentences.append(f"{who} did not hold up there, which overrules the shorter runs.")
    return " ".join(sentences)


def unchecked_batch_size(state: SweepState, pick: Trial) -> str | None:
    """A part of the data gives a large batch too few steps, so it may rank batch sizes wrongly."""
    anchor, higher = state.anchor, state.higher_fidelity
    if anchor is None or state.train_share == 1:
        return None
    changed = [
        name
        for name in pick.knobs
        if is_batch_size(name) and pick.knobs[name] != anchor.knobs[name]
    ]
    has_rival = any(
        trial.higher_score and all(trial.knobs[name] == anchor.knobs[name] for name in changed)
        for trial in state.trials
    )
    is_on_more_data = higher is not None and higher.train_items > state.fidelity.train_items
    if not changed or (is_on_more_data and pick.higher_score and has_rival):
        return None
    before, after = (format_value(trial.knobs[changed[0]]) for trial in (anchor, pick))
    return (
        f"Its change of {changed[0]} from {before} to {after} was not checked on more data. "
        "A part of the data flatters small batches, so the change may not hold on all of it."
    )


def _finalists(state: SweepState, pick: Trial) -> list[Trial]:
    """Those whose higher run has ended, best first. Of twins, the pick or else the first."""
    by_training: dict[int, Trial] = {}
    for trial in (pick, *state.trials):
        if trial.higher_run and (trial.higher_run.score or trial.higher_run.failure):
            by_training.setdefault(trial.training, trial)
    return sorted(
        by_training.values(),
        key=lambda it: -it.sign * it.higher_score.metric if it.higher_score else float("inf"),
    )
