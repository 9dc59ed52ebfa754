"""What a user with half-hour epochs takes home from four hours, in simulation.

The real planner sweeps the action-recognition task's default space against a baseline of 32
frames at 224², on 9,537 clips of 101 classes. Times and scores come from made-up truths.
"""

import argparse
import itertools
import json
import math
import operator
import os
import random
import sys
import zlib
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri
from sweeper_tasks.action_recognition import ActionRecognition
from threadpoolctl import threadpool_limits

from sweeper.base.errors import BadInputError
from sweeper.config.options import DEFAULT_WITHIN
from sweeper.config.space import Choice, Space, fixed
from sweeper.config.sweep_file import read_sweep_file
from sweeper.search.schema import KnobSchema
from sweeper.state.events import Score
from sweeper.state.front import default_pick, points_of
from sweeper.training.knobs import canonicalise_loop_knobs
from sweeper.training.scoring import group_means
from tests.support.simulation import Simulation, Truth

CLIPS, VAL_CLIPS, CLASSES = 9537, 3783, 101
EPOCH_S, BASELINE_SCORE, MOST_LOSS = 1800.0, 0.72, 0.03
FRAMES, SIZES = (3, 8, 16, 32), (64, 112, 160, 224)
BACKBONES = ("test_resnet", "resnet10t", "resnet18", "resnet50")
_SEED_NOISE, _TIME_NOISE = 0.004, 0.05
# Of an item's noise: what all models share, and what one configuration keeps over seeds.
_SHARED, _KEPT = 0.85, 0.05

TASK = ActionRecognition()


@dataclass(frozen=True)
class Losses:
    """What each value of FRAMES, SIZES and BACKBONES loses against the baseline's."""

    frames: tuple
    sizes: tuple
    backbones: tuple


TRUTHS = {
    "eight frames do": Losses((0.09, 0.008, 0.002, 0), (0.12, 0.04, 0.004, 0), (0.2, 0.05, 0, 0)),
    "frames matter": Losses((0.25, 0.13, 0.06, 0), (0.08, 0.008, 0, 0), (0.2, 0.05, 0, -0.005)),
    "nothing is free": Losses((0.25, 0.13, 0.06, 0), (0.2, 0.11, 0.06, 0), (0.25, 0.07, 0, 0)),
    "one frame does": Losses((0, 0, 0, 0), (0.1, 0.05, 0.005, 0), (0.15, 0.005, 0, 0)),
    "cheap wins": Losses((-0.02, -0.015, -0.01, 0), (0, 0, 0, 0), (-0.03, -0.015, 0, 0.02)),
    "drawn": None,  # smooth curves of a random steepness, so that some steps lie on the margin
}


def drawn_losses(seed):
    rng = random.Random(f"truth {seed}")

    def curve(values, own):
        worst, power = 10 ** rng.uniform(-2, -0.6), rng.uniform(1.5, 3)
        shares = (math.log(own / value) / math.log(own / values[0]) for value in values)
        return tuple(worst * max(share, 0) ** power for share in shares)

    return Losses(curve(FRAMES, 32), curve(SIZES, 224), curve((1, 6, 10, 23), 10))


class World:
    """True times and scores, and noisy runs of them."""

    def __init__(self, losses, is_loader_bound, seed):
        self._losses, self._is_loader_bound, self._seed = losses, is_loader_bound, seed
        self._timing_noise = random.Random(seed)
        file, knobs = read_sweep_file(TASK.space_file), TASK.all_knobs
        self.baseline = {name: knob.default for name, knob in knobs.items()}
        self.baseline |= file.baseline(knobs) | {"input_size": 224}
        domains = {name: fixed(value) for name, value in self.baseline.items()}
        # The frames outgrow any cache, and the baseline has a worker for every core.
        speed = {"cache": fixed(False), "workers": fixed(8)}
        # The networks that this world has scores for.
        models = {"backbone": Choice(values=BACKBONES), "input_type": Choice(values=("2d", "3d"))}
        self.space = Space(domains=domains | file.domains(knobs) | speed | models)

    def epoch_time_s(self, knobs):
        """With the share of it that is spent waiting for data."""
        work = TASK.relative_cost(knobs) / TASK.relative_cost(self.baseline)
        steps = 0.02 * 32 / knobs["batch_size"]  # launching kernels
        compute = steps + 0.98 * work / (1.6 if knobs["amp"] else 1)
        loading = 0.04 + 0.96 * knobs["rgb_seq_length"] / 32
        loading, compute = (
            (loading, 0.15 * compute) if self._is_loader_bound else (0.1 * loading, compute)
        )
        return EPOCH_S * max(loading, compute), max(0, 1 - compute / loading)

    def score(self, knobs):
        """After the user's real run."""
        losses = self._losses
        loss = losses.frames[FRAMES.index(knobs["rgb_seq_length"])]
        loss += losses.sizes[SIZES.index(knobs["input_size"])]
        loss += losses.backbones[BACKBONES.index(knobs["backbone"])]
        loss += 0.08 * math.log10(knobs["lr"] / 1e-3) ** 2 + (0 if knobs["pretrained"] else 0.15)
        mean_frame_loss = 0.05 if knobs["subtract_mean_frame"] else 0
        loss += mean_frame_loss + 0.006 * math.log2(knobs["batch_size"] / 32) ** 2
        loss += 0.02 if knobs["sample_strategy"] == "consecutive" else 0
        return max(0.02, BASELINE_SCORE - loss)

    def truth(self, knobs):
        time_s, wait = self.epoch_time_s(knobs)
        final = self._short_score(knobs, 15_000)
        return Truth(
            time_s * self._timing_noise.lognormvariate(0, _TIME_NOISE),
            final,
            curve=tuple(final * (1 - 0.7**epoch) for epoch in range(1, 40)),
            data_wait_fraction=wait,
            val_time_s=time_s * VAL_CLIPS / CLIPS * (1 if wait else 0.35),
            startup_s=4.0,
            score=lambda *run: self._run(knobs, *run),
        )

    def best_speedup(self, schema):
        """Over the whole space, among the configurations that lose at most MOST_LOSS."""
        names = [name for name in self.space.swept if name not in ("lr", "sample_rate")]
        rows = itertools.product(*(self.space.domains[name].values for name in names))
        found = (
            schema.canonicalise(self.baseline | dict(zip(names, row, strict=True))) for row in rows
        )
        good = [it for it in found if it and BASELINE_SCORE - self.score(it) <= MOST_LOSS]
        return EPOCH_S / min(self.epoch_time_s(knobs)[0] for knobs in good)

    def _short_score(self, knobs, samples):
        """Few samples score less, and flatter a small batch."""
        lack = 1 / (1 + samples / 15_000)
        return self.score(knobs) * (1 - 0.2 * lack) + 0.04 * lack * math.log2(
            32 / knobs["batch_size"]
        )

    def _run(self, knobs, fidelity, seed, is_held_out):
        portions, name = fidelity.portions, str(sorted(knobs.items()))
        mean = self._short_score(knobs, fidelity.train_items * fidelity.epochs)
        mean += _SEED_NOISE * self._normal(f"{name} {seed}", 1)[0]
        noise = math.sqrt(_SHARED) * self._normal("items")
        noise += math.sqrt(_KEPT) * self._normal(name)
        noise += math.sqrt(1 - _SHARED - _KEPT) * self._normal(f"{name} {seed} items")
        searched = round(portions.val * VAL_CLIPS)
        held_out = slice(searched, searched + round(portions.held_out * VAL_CLIPS))
        hits = noise[held_out if is_held_out else slice(searched)] < ndtri(
            min(max(mean, 0.01), 0.99)
        )
        return Score(metric=hits.mean(), groups=group_means(hits.astype(float).tolist()))

    def _normal(self, name, count=VAL_CLIPS):
        return np.random.default_rng([self._seed, zlib.crc32(name.encode())]).normal(size=count)


def _canonical(drawn):
    try:
        return canonicalise_loop_knobs(TASK.canonicalise(None, drawn), "cuda", True, True)
    except BadInputError:
        return None


SCHEMA = KnobSchema(TASK.all_knobs, _canonical, TASK.relative_cost)


def swept(truth, is_loader_bound, seed, hours=4.0, slots=1, **spec):
    """The world, and its finished Simulation."""
    world = World(TRUTHS[truth] or drawn_losses(seed), is_loader_bound, seed)
    options = {"epochs": 12, "epochs_are_given": False, "fresh_seeds": 3, "speed_knobs": ()}
    options |= {"noise_allowance": DEFAULT_WITHIN, "seed": seed, "chance": 1 / CLASSES} | spec
    sweep = Simulation(
        budget_s=3600 * hours,
        slots=slots,
        sizes=(CLIPS, VAL_CLIPS),
        classes=CLASSES,
        space=world.space,
        baseline=world.baseline,
        **options,
    )
    with threadpool_limits(1):
        sweep.run(world.truth, SCHEMA)
    return world, sweep


def outcome(world, state):
    """Whether the user got an answer, and how good the pick truly is."""
    scored, pick = [point.trial for point in points_of(state.trials)], default_pick(state).trial
    cheapest = FRAMES[0], SIZES[0], BACKBONES[0]
    size_of = operator.itemgetter("rgb_seq_length", "input_size", "backbone")
    in_corner = sum(size_of(trial.knobs) == cheapest for trial in scored)
    has_gain = bool(state.baseline.confirmed and pick.confirmed)
    has_frames = {it.knobs["rgb_seq_length"] for it in scored} == set(FRAMES)
    loss = BASELINE_SCORE - world.score(pick.knobs)
    speedup, best = EPOCH_S / world.epoch_time_s(pick.knobs)[0], world.best_speedup(SCHEMA)
    return {
        "is_answered": has_gain and has_frames and 2 * in_corner <= len(scored),
        "is_good": loss <= MOST_LOSS and 2 * speedup >= best,
        "true_loss": loss,
        "speedup": speedup,
        "best_speedup": best,
        "was_raised": bool(pick.higher_score),
        "data_fraction": state.train_share,
        "epochs": state.epochs,
    }


def played(truth, bound, seed, hours, slots):
    world, sweep = swept(truth, bound == "loader", seed, hours, slots)
    return outcome(world, sweep.state)


def describe(runs):
    count = {key: sum(run[key] for run in runs) for key in runs[0]}
    middle = {key: np.median([run[key] for run in runs]) for key in runs[0]}
    return (
        f"of {len(runs)}: answered {count['is_answered']}, good {count['is_good']}, "
        f"raised {count['was_raised']}; worst loss {max(run['true_loss'] for run in runs):.3f}, "
        f"{middle['speedup']:.1f}× of {middle['best_speedup']:.1f}×, "
        f"{middle['data_fraction']:.0%} of the data for {middle['epochs']:.0f} epochs"
    )


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.long_clips", description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--hours", type=float, default=4)
    parser.add_argument("--slots", type=int, default=1)
    parser.add_argument("--json", action="store_true")
    options, figures = parser.parse_args(), {}
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    with ProcessPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        work = {
            f"{truth}, {bound}-bound": [
                pool.submit(played, truth, bound, seed, options.hours, options.slots)
                for seed in seeds
            ]
            for truth, bound in itertools.product(TRUTHS, ("loader", "compute"))
        }
        for name, futures in work.items():
            figures[name] = [future.result() for future in futures]
            print(f"{name:32}{describe(figures[name])}", file=sys.stderr, flush=True)
    if options.json:
        print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
