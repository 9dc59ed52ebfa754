"""A small simulated sweep over frames, size and batch size, with half-hour baseline epochs."""

from sweeper.base.yaml_tree import parse_yaml
from sweeper.config.knobs import Knob
from sweeper.config.space import Space
from sweeper.config.sweep_file import parse_domains
from sweeper.search.schema import KnobSchema
from tests.support.simulation import Simulation, Truth

KNOBS = {
    knob.name: knob
    for knob in (
        Knob("rgb_seq_length", 32, "", cost="grows"),
        Knob("input_size", 224, "", cost="grows"),
        Knob("batch_size", 32, "", cost="grows"),
        Knob("amp", False, ""),
    )
}
BASELINE = {name: knob.default for name, knob in KNOBS.items()}
SPACE = {
    "rgb_seq_length": "[3, 8, 16, 32]",
    "input_size": "[64, 112, 160, 224]",
    "batch_size": "32",
    "amp": "false",
}


def work(knobs):
    return knobs["rgb_seq_length"] / 32 * (knobs["input_size"] / 224) ** 2


SCHEMA = KnobSchema(KNOBS, relative_cost=work)


def eight_frames_at_160(knobs):
    """Any fewer frames or pixels lose much."""
    loss = 0.1 * (knobs["rgb_seq_length"] < 8) + 0.1 * (knobs["input_size"] < 160)
    return Truth(1800 * work(knobs), 0.8 - loss, val_time_s=300 * work(knobs))


def clips_sweep(hours=4.0, space=None, baseline=None, **options):
    text = "\n".join(f"{name}: {domain}" for name, domain in (SPACE | (space or {})).items())
    usual = {"slots": 1, "sizes": (9537, 3783), "classes": 101, "chance": 0.01, "epochs": 12}
    usual |= {"epochs_are_given": False, "fresh_seeds": 2, "speed_knobs": ()}
    sweep = Simulation(
        budget_s=3600 * hours,
        space=Space(domains=parse_domains(parse_yaml(text, "test"), KNOBS)),
        baseline=BASELINE | (baseline or {}),
        **usual | options,
    )
    sweep.schema = SCHEMA
    return sweep


def shape(trial):
    return trial.knobs["rgb_seq_length"], trial.knobs["input_size"]
