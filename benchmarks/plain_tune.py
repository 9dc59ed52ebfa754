"""The script one would write without sweeper, on a stored sweep's data, space and budget."""

import json
import math
import statistics
import sys
import time
from pathlib import Path

from sweeper.base.files import scratch_folder
from sweeper.cluster.local import local_ray
from sweeper.config.space import Choice
from sweeper.data.index import DataRequest
from sweeper.store.folder import SweepFolder
from sweeper.training.registry import load_task
from sweeper.workload.loop_runner import LoopRunner


def train(drawn, spec, data, results, started_at):
    from ray import tune

    from sweeper.training.loop import Trainer

    task = load_task(spec.task)
    missing = {name for name, origin in spec.weights.items() if origin.missing_because}
    runner = LoopRunner(task, data)
    knobs = runner.canonicalise_or_none(drawn, "cpu", missing)
    if knobs is None:
        tune.report({"metric": 0.0, "log_time": 10.0})
        return
    weights = runner.weights_file(runner.gather_weights([knobs], {}, 60), knobs)
    trainer = Trainer(task, data, knobs, epochs=spec.epochs, seed=spec.seed, weights=weights)
    curve = [trainer.run_epoch(number) for number in range(1, spec.epochs + 1)]
    time_s = statistics.median(epoch.train_time_s for epoch in curve)
    with results.open("a") as file:
        print(json.dumps([time.time() - started_at, curve[-1].metric, time_s]), file=file)
    tune.report({"metric": curve[-1].metric, "log_time": math.log(time_s)})


def main(folder, results, started_at):
    state = SweepFolder(folder).read_state()
    spec = state.spec
    if state.hardware.gpus or len(state.hardware.slots[0]) > 1:
        sys.exit("The plain script gives a trial one core and no GPU, so the sweep must too.")
    data = load_task(spec.task).read_data(DataRequest(spec.data.path, spec.seed))
    results.write_text("")
    with scratch_folder() as scratch, local_ray(state.hardware, scratch, folder / "plain.log"):
        from ray import tune
        from ray.tune.search.optuna import OptunaSearch

        space = {
            name: tune.choice(list(domain.values))
            if isinstance(domain, Choice)
            else (tune.loguniform if domain.log else tune.uniform)(domain.low, domain.high)
            for name, domain in spec.space.domains.items()
        }
        facts = {"spec": spec, "data": data, "results": results, "started_at": started_at}
        tune.Tuner(
            tune.with_parameters(train, **facts),
            param_space=space,
            tune_config=tune.TuneConfig(
                search_alg=OptunaSearch(
                    metric=["metric", "log_time"], mode=["max", "min"], seed=spec.seed
                ),
                num_samples=-1,
                max_concurrent_trials=len(state.hardware.slots),
                reuse_actors=True,
                time_budget_s=state.budget_s - (time.time() - started_at),
            ),
            run_config=tune.RunConfig(storage_path=str(scratch / "tune"), verbose=0),
        ).fit()


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), Path(sys.argv[2]).absolute(), float(sys.argv[3]))
