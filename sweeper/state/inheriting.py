"""A trial as one sweep hands it to the next, and as that one takes it over."""

from dataclasses import asdict

from sweeper.state.events import EarlierRun, EarlierTime, EarlierTrial
from sweeper.state.trial import Measurement, Quality, Retraining, Status, Trial


def handed_on(trial: Trial, weights_sha256: str | None) -> EarlierTrial:
    """All that a later sweep can use of a trial."""
    return EarlierTrial(
        knobs=trial.knobs,
        drawn=trial.drawn,
        origin=trial.origin,
        weights_sha256=weights_sha256,
        is_complete=trial.status == "complete",
        failure=trial.status if trial.has_failed else None,  # type: ignore[arg-type]
        cause=trial.cause if trial.has_failed else "",
        curve=trial.curve,
        retrainings=tuple(_stored(run) for run in trial.retrainings if run.score),
        higher_run=_stored(trial.higher_run) if trial.higher_run and trial.higher_score else None,
        has_chosen_speed=trial.has_chosen_speed,
        times=tuple(EarlierTime(**asdict(measured)) for measured in trial.measurements),
        last_timing=trial.last_timing,
        probe_s=trial.probe_s,
        probe_start_s=trial.probe_start_s,
        usage=trial.usage,
    )


def taken_over(earlier: EarlierTrial, number: int, sign: float, at: float = 0.0) -> Trial:
    """An earlier sweep's trial under a new number."""
    status: Status = "probed" if earlier.times else "paused"
    return Trial(
        number,
        earlier.knobs,
        earlier.drawn,
        status="complete" if earlier.is_complete else earlier.failure or status,
        cause=earlier.cause,
        curve=earlier.curve,
        curve_from=earlier.curve_from,
        measurements=tuple(
            Measurement(it.epoch_time_s, Quality(it.quality), it.hardware, it.launch, it.was_alone)
            for it in earlier.times
        ),
        last_timing=earlier.last_timing,
        probe_s=earlier.probe_s,
        probe_start_s=earlier.probe_start_s,
        has_chosen_speed=earlier.has_chosen_speed,
        retrainings=tuple(map(_retraining, earlier.retrainings)),
        higher_run=_retraining(earlier.higher_run) if earlier.higher_run else None,
        usage=earlier.usage,
        sign=sign,
        found_s=0.0 if earlier.is_complete else None,
        origin=earlier.origin,
        is_kept=earlier.is_complete or earlier.failure is not None,
        proposed_at=at,
        updated_at=at,
    )


def _stored(run: Retraining) -> EarlierRun:
    assert run.score is not None
    return EarlierRun(seed=run.seed, epochs=run.epochs, score=run.score)


def _retraining(run: EarlierRun) -> Retraining:
    return Retraining(run.seed, run.epochs, run.score)
