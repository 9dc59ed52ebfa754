from pathlib import Path
from typing import Annotated

import pytest
import yaml

import sweeper
from sweeper.base.errors import BadInputError
from sweeper.config.option import count_option, file_entries, filled, is_given, options_of
from sweeper.config.options import SweepOptions, SweepRequest
from sweeper.config.sweep_file import read_sweep_file

WRITTEN = {
    "epochs": 5,
    "target_epochs": 50,
    "seed": 0,
    "within": 0.0,
    "sampler": "tpe",
    "data_fraction": 0.25,
    "fresh_seeds": 0,
    "max_ram": "28GiB",
    "max_vram": "1500000000B",
    "stall_timeout": "90s",
    "cache_dir": "/cache",
    "cache_size": "2GiB",
    "price": "1=$3.06,8=$24.48",
}


def read(tmp_path, entries, into):
    (path := tmp_path / "sweep.yaml").write_text(yaml.safe_dump(entries))
    return filled(into, read_sweep_file(path).option)


def test_every_stored_option_of_a_file_is_written_back_as_it_was_read(tmp_path):
    assert set(WRITTEN) == {option.key for option in options_of(SweepOptions) if option.in_files}
    assert file_entries(read(tmp_path, WRITTEN, SweepOptions())) == WRITTEN


def test_a_flag_beats_the_file_even_at_its_default_and_even_if_the_file_is_wrong(tmp_path):
    entries = {"seed": 7, "budget": "soon", "trials": 4, "data": "clips"}
    request = read(tmp_path, entries, SweepRequest(task="", seed=0, budget_s=60))
    assert (request.seed, request.budget_s, request.trials) == (0, 60, 4)
    assert request.data == tmp_path / "clips"
    assert not is_given(request, "epochs")


def test_a_bad_value_is_refused_with_its_line(tmp_path):
    with pytest.raises(BadInputError, match=r"sweep\.yaml, line 2: seed must be at least 0"):
        read(tmp_path, {"epochs": 2, "seed": -1}, SweepOptions())


def test_one_field_makes_an_option():
    class Extended(SweepOptions):
        patience: Annotated[int, count_option("patience", "Epochs to wait.", 1)] = 3

    assert "--patience" in [option.flag for option in options_of(Extended)]
    options = filled(Extended(), lambda it: it.parse("9") if it.key == "patience" else None)
    assert file_entries(options)["patience"] == 9


def test_the_api_takes_any_option_as_a_keyword(tmp_path):
    with pytest.raises(BadInputError, match="--sampler: unknown sampler 'best'"):
        sweeper.run("action_recognition", sampler="best", out=tmp_path / "sweep", quiet=True)
    with pytest.raises(BadInputError, match=r"unknown keyword 'samplr'\. Did you mean 'sampler'"):
        sweeper.run("action_recognition", samplr="tpe")
    assert list(Path(tmp_path).iterdir()) == []
