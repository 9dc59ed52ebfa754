"""Writes a sweep file that runs TAO itself: its Docker command, and how to read its logs."""

import json
from importlib.resources import files
from string import Template

from sweeper.base.errors import BadInputError
from sweeper.config.knobs import KnobValue, KnobValues
from sweeper.config.placeholders import as_template
from sweeper.config.ranks import RANKS_KNOB
from sweeper.tao.data import data_paths
from sweeper.tao.equivalent_config import has_workers
from sweeper.tao.mounts import MOUNTS_FILE, Mounts
from sweeper.tao.networks import LOADER_KNOBS
from sweeper.tao.spec import Spec
from sweeper.tao.traps import traps_of_text

_FOLDER = files("sweeper.tao") / "sweeps"
_IMAGE = "nvcr.io/nvidia/tao/tao-toolkit"
_TAGS = {"3/4": "4.0.0-pyt", "5/6": "6.0.0-pyt", "": "5.0.0-tf1.15.5"}
_MOST_EPOCHS = 10
_ACTION_ARGUMENTS = {
    "3/4": "-r, /sweeper/results, -k, {key}",
    # The spec's own folder, checkpoint and GPUs are those of the real run.
    "5/6": """results_dir=/sweeper/results,
    train.results_dir=/sweeper/results/train, train.resume_training_checkpoint_path=null,
    "train.num_gpus={{gpus_per_trial}}", "train.gpu_ids=[0]", train.checkpoint_interval=1""",
}
_ACTION_RESULTS = {
    "3/4": r"""  first_epoch: 0
  patterns: # Lightning's progress bar
    - 'Epoch (?P<epoch>\d+): +\d+%'
    - 'val_acc_1=(?P<metric>[\d.]+)'""",
    "5/6": """  file: results/train/status.json
  keys: {epoch: epoch, metric: kpi.val_acc, loss: kpi.train_loss, epoch_time_s: time_per_epoch}""",
    # TAO 5 numbers no epochs there, so each validation counts as one.
    "5": """  file: results/train/status.json
  keys: {metric: kpi.val_acc}""",
}
_RESUME_KEYS = ("resume_training_checkpoint_path", "training_config.resume_model_path")


def sweep_file_for(spec: Spec, mounts: Mounts, image: str | None = None) -> tuple[str, list[str]]:
    """The network's template in `sweeps/` filled in for a spec, and what to mend before a run."""
    baseline: KnobValues = {"workers": 8} | spec.knobs
    network, domains = spec.network, _domains(spec, baseline)
    _refuse_resuming(spec)
    is_tao_5 = network.version == "5/6" and ":5." in (image or "")
    volumes = [f"-v, {_word(f'{host}:{inner}')}" for host, inner in mounts.pairs]
    volumes += [f"--user, {_word(mounts.user)}"] if mounts.user else []
    given = [*domains, RANKS_KNOB] if network.is_action else list(domains)
    template = (_FOLDER / f"{network.name}.yaml").read_text(encoding="utf-8")
    text = Template(template).substitute(
        spec=_word(str(spec.document.path.absolute())),
        assignments=",\n    ".join(f'--set, "{name}={{{name}}}"' for name in given),
        mounts="".join(f"{it},\n    " for it in volumes),
        image=_word(image or f"{_IMAGE}:{_TAGS[network.version]}"),
        arguments=_ACTION_ARGUMENTS.get(network.version, "").format(
            key=_word(spec.text("encryption_key") or "nvidia_tao")
        ),
        results=_ACTION_RESULTS.get("5" if is_tao_5 else network.version, ""),
        epochs=min(spec.epochs or _MOST_EPOCHS, _MOST_EPOCHS),
        speed_knobs=f"[{', '.join(it for it in LOADER_KNOBS if it in domains)}]",
        baseline="\n".join(f"  {name}: {json.dumps(baseline[name])}" for name in domains),
        knobs="\n".join(f"  {name}: {domain}" for name, domain in domains.items()),
    )
    return text, _notes(spec, mounts)


def _refuse_resuming(spec: Spec) -> None:
    for key in _RESUME_KEYS:
        if (entry := spec.document.find(key)) and spec.text(key):
            message = f"`{entry.name}` would make every trial resume that run. Remove it."
            raise spec.document.error(entry, message)


def _domains(spec: Spec, own: KnobValues) -> dict[str, str]:
    """Each knob's values to search, as YAML, around the spec's own."""
    network = spec.network

    def around(name: str, *others: KnobValue) -> dict[str, str]:
        return {name: json.dumps(sorted({own[name], *others}))}

    batch, step = int(own["batch_size"]), max(network.size_step, 16)
    sizes = (max(1, round(spec.size[0] * share / step)) * step for share in (0.5, 0.75))
    domains = around("batch_size", max(1, batch // 2), 2 * batch)
    if own["backbone"] != "vanilla_unet":
        domains |= around("input_size", *sizes)
    if lr := float(own.get("lr", 0)):
        domains["lr"] = f"{{low: {lr / 3:.2g}, high: {lr * 10:.2g}, log: true}}"
    for name in (it for it in own if it.endswith("_seq_length")):
        domains |= around(name, 3, 8, 16, 32)
    if network.is_yolo:
        domains |= around("mosaic_prob", 0.0)
    if network.name == "unet":
        domains |= around("amp", False, True)
    if has_workers(spec):
        domains |= around("workers", 2, 4, 8, 16)
        domains |= around("use_multiprocessing", False, True) if network.is_yolo else {}
    return domains


def _notes(spec: Spec, mounts: Mounts) -> list[str]:
    weights = spec.text(spec.network.weights_key) if spec.network.weights_key else None
    written = dict.fromkeys([*(it.written for it in data_paths(spec)), *filter(None, [weights])])
    notes = []
    if uncovered := [it for it in written if not mounts.covers(it)]:
        notes.append(
            f"No mount in {MOUNTS_FILE} covers {', '.join(uncovered)}. Mend such a path in the "
            "spec, or add a -v for it to the command."
        )
    notes += [it.text for it in traps_of_text(spec)]
    if not weights:
        notes.append("The spec names no pretrained weights. If you pass some to TAO, add them.")
    if spec.network.is_yolo and has_workers(spec) and "workers" not in spec.knobs:
        notes.append("The spec leaves n_workers to the machine. The baseline has 8.")
    if int(spec.knobs.get(RANKS_KNOB, 1)) > 1:
        notes.append(f"Each trial has one GPU. For more, add {RANKS_KNOB} under `knobs`.")
    return notes


def _word(text: str) -> str:
    """Quotes one argument, so that nothing in it is taken for a placeholder."""
    if not text.isprintable():
        raise BadInputError(f"{text!a} cannot be written in a sweep file. Rename it.")
    return json.dumps(as_template(text), ensure_ascii=False)
