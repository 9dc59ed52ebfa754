"""Sweep files with a command."""

import pytest

from sweeper.base.errors import BadInputError
from sweeper.base.record import updated
from sweeper.config.options import Limits, SweepRequest
from sweeper.config.placeholders import fill
from sweeper.config.plan import Portions
from sweeper.config.spec import SweepSpec
from sweeper.config.sweep_file import read_sweep_file
from sweeper.data.subset import search_part
from sweeper.script.data import link_part, read_entries
from sweeper.script.task import CommandTask, check_limits
from sweeper.state.hardware import Gpu, Hardware
from sweeper.workload.command_runner import CommandRunner
from sweeper.workload.read_settings import describe_space_file, read_settings
from sweeper.workload.space import build_space
from tests.support.simulation import Simulation

USUAL = 'command: [train, "{epochs}", "{x}"]\n'


def settings(tmp_path, text, **request):
    (path := tmp_path / "sweep.yaml").write_text(text)
    return read_settings(SweepRequest(task=str(path), **request))


def test_placeholders_are_filled_once_and_hydra_keeps_its_own():
    values = {"model.lr": 1e-5, "a": "{b}", "b": True}
    template = "+model.lr={model.lr} ${model.lr} ${oc.env:X,${a}} {a} {{a}} {b} {a: 1} {}"
    assert (
        fill(template, values)
        == "+model.lr=1.0e-05 ${model.lr} ${oc.env:X,${a}} {b} {a} true {a: 1} {}"
    )


@pytest.mark.parametrize(
    ("written", "values"),
    [
        ("[16, 8]", (8, 16)),
        ("[0, 1e-4]", (0, 0.0001)),
        ("[16, 0.7, 1.0]", (0.7, 1.0, 16)),
        ("[true, false]", (True, False)),
        ("[True, False]", ("True", "False")),
        ("[on, no]", ("on", "no")),
        ("[007, 8]", ("007", "8")),
        ("['1.10', '1.2']", ("1.10", "1.2")),
        ("[auto, 8]", ("auto", "8")),
    ],
)
def test_a_knobs_values_reach_the_program_as_they_were_meant(tmp_path, written, values):
    found = settings(tmp_path, f"{USUAL}knobs: {{x: {written}}}").domains["x"].values
    assert [(it, type(it)) for it in found] == [(it, type(it)) for it in values]


@pytest.mark.parametrize(
    ("written", "baseline"), [("[16, 0.7]", "16"), ("{low: 0, high: 0.5}", "0.25")]
)
def test_a_stored_sweep_reads_its_file_and_fills_its_command_as_at_first(
    tmp_path, written, baseline
):
    found = settings(tmp_path, f"{USUAL}knobs: {{x: {written}}}")
    space, knobs = build_space(
        found, CommandRunner(found.task), Hardware(device="cpu", cpu_name="", slots=((0,),))
    )
    spec = updated(Simulation().state.spec, space=space, baseline=knobs)
    spec = updated(spec, command=found.task.command, space_file=found.space_file)
    stored = SweepSpec.model_validate_json(spec.model_dump_json())
    assert fill("{x}", stored.baseline) == baseline
    again = describe_space_file(read_sweep_file(tmp_path / "sweep.yaml"), CommandTask.of(stored))
    assert repr(again.domains) == repr(stored.space_file.domains) == repr(found.domains)


def test_a_command_may_be_one_line_and_a_placeholder_unquoted(tmp_path):
    for text in ("command: train '{epochs}' {x}\n", "command: [train, {epochs}, {x}]\n"):
        found = settings(tmp_path, text, assignments=("x=[1,2]",))
        assert found.task.command.arguments == ("train", "{epochs}", "{x}")


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (USUAL + "knobs: {x: 1, y: 2}", "line 2: the command never gets y"),
        (USUAL.replace("epochs", "epoch") + "knobs: {x: 1}", "Did you mean 'epochs'"),
        (USUAL + "knobs: {x: {low: 0, high: 1}}", "Write 0.0"),
        (USUAL + "knobs: {x: 1}\nmetric: val_loss", "goal: minimize"),
        (USUAL + "knobs: {x: 1}\ntask: segmentation", "not both"),
        (USUAL + "knobs: {x: 1}\ndata: .", "would not get the data"),
        (USUAL + "knobs: {x: 1}\nspeed_knobs: [z]", "unknown knob 'z'"),
        (USUAL + "knobs: {x: 1}\nresults: {patterns: ['acc (.*)']}", "name what the pattern"),
        (USUAL + "knobs: {x: 1}\nresults: {patterns: ['(?P<acc>.)']}", "unknown group 'acc'"),
        (USUAL + "knobs: {x: 1}\nresults: {patterns: ['(']}", "not a regular expression"),
        (USUAL + "knobs: {x: 1}\nresults: {file: /tmp/log.csv}", "within the folder"),
        (USUAL + "knobs: {x: 1}\nresults: {file: log.csv}", "Pass {trial_dir}"),
        (USUAL + "knobs: {x: 1}\nresults: {patterns: ['val_loss:\\s+(?P<metric>.)']}", "is less"),
        ("command: timeout 1h docker run {epochs}", "needs a `cleanup`"),
        ("command: train {epochs} | tee log", "needs a shell"),
        ("command: [train]", "how many it is to report"),
        ('command: [sudo, docker, run, "{epochs}"]', "needs a `cleanup`"),
        ("task: segmentation\nenv: {A: b}", "goes with a `command`"),
    ],
)
def test_what_would_mislead_is_refused(tmp_path, text, complaint):
    with pytest.raises(BadInputError, match=complaint):
        settings(tmp_path, text)


def test_what_a_container_would_escape_is_refused_or_said(tmp_path):
    text = 'command: [docker, run, "{epochs}"]\ncleanup: [docker, rm, it]'
    command = settings(tmp_path, text).task.command
    cpus = Hardware(device="cpu", cpu_name="", slots=((0,), (1,)))
    assert "RAM is unknown" in check_limits(command, Limits(), cpus)[0]
    with pytest.raises(BadInputError, match="cannot be enforced"):
        check_limits(command, Limits(max_ram_bytes=1), cpus)
    gpus = (Gpu(visible_as="0", uuid="", name="", memory_bytes=1),) * 2
    with pytest.raises(BadInputError, match="would share their GPUs"):
        check_limits(command, Limits(), updated(cpus, gpus=gpus))


@pytest.mark.parametrize(
    ("forms", "kept"),
    [
        (("{split}/cat/{n}.jpg", "{split}/dog/{n}.jpg"), 1),
        (("images/{split}/{n}.jpg", "labels/{split}/{n}.txt"), 2),
        (("{split}/img_{n}.png", "{split}annot/mask_{n}.png"), 2),
        (("{split}/walk/v{n}/rgb/1.png", "{split}/walk/v{n}/rgb/2.png"), 2),
    ],
)
def test_a_linked_part_keeps_items_whole_and_all_of_validation(tmp_path, forms, kept):
    root, target = tmp_path / "data", tmp_path / "part"
    names = {
        (split, n): [form.format(split=split, n=n) for form in forms]
        for split in ("train", "val")
        for n in range(8)
    }
    for name in (*(it for group in names.values() for it in group), "data.yaml"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(name)
    whole = read_entries(root, None)
    link_part(whole, search_part(whole, Portions(train=0.25), 0), target)
    there = {key: sum((target / it).exists() for it in group) for key, group in names.items()}
    assert sum(count for (split, _), count in there.items() if split == "train") == 4
    assert kept == 1 or set(there.values()) == {0, 2}
    assert all(there["val", n] == 2 for n in range(8))
    assert (target / "data.yaml").read_text() == "data.yaml"


def test_a_command_that_sets_its_own_length_takes_no_target(tmp_path):
    fixed = 'command: [train, "{x}"]\nepochs: 3\nknobs: {x: [1, 2]}\n'
    assert settings(tmp_path, fixed).epochs_are_given
    with pytest.raises(BadInputError, match=r"sets its own length.*Pass {epochs}"):
        settings(tmp_path, fixed, target_epochs=30)
    free = settings(tmp_path, f"{USUAL}knobs: {{x: [1, 2]}}", target_epochs=30)
    assert (free.target_epochs, free.epochs_are_given) == (30, False)


def test_null_among_a_knobs_values_is_passed_as_written(tmp_path):
    (file := tmp_path / "a.yaml").write_text(
        'command: [a, "{x}"]\nepochs: 1\nknobs: {x: [1, null]}'
    )
    assert read_settings(SweepRequest(task=str(file))).domains["x"].values == ("1", "null")
