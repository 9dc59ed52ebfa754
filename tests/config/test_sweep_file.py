import random
import tracemalloc
from collections import Counter

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from sweeper.base.errors import BadInputError
from sweeper.base.text import read_text
from sweeper.base.yaml_tree import parse_yaml
from sweeper.config.space import Choice, Range, fixed
from sweeper.config.sweep_file import parse_assignments, parse_domains, read_sweep_file
from sweeper.training.registry import load_task

KNOBS = load_task("action_recognition").all_knobs
CLEAN = """\
task: action_recognition
knobs:
  rgb_seq_length: [16, 3, 8]  # café
  lr: {low: 1e-4, high: 1e-2, log: true}
  amp: [false, true]
  input_type: 2d
"""
MEANING = {
    "rgb_seq_length": Choice(values=(3, 8, 16)),
    "lr": Range(low=0.0001, high=0.01, log=True),
    "amp": Choice(values=(False, True)),
    "input_type": fixed("2d"),
}


def read(tmp_path, content):
    path = tmp_path / "space.yaml"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_sweep_file(path).domains(KNOBS)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        *(CLEAN.encode(it) for it in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32")),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("false, true", "off, ON"),
        CLEAN.replace("1e-4", '"0.0001"').replace("16,", "16.0, 16,"),
        CLEAN.replace("knobs", "Knobs").replace("rgb_seq_length", "RGB-seq-length"),
        CLEAN.replace("2d", "\u201c2D\u201d").replace("  ", "\u00a0\u00a0"),
        CLEAN.replace("  input_type: 2d", "  <<: {input_type: 2d, amp: true}"),
        f"---\n\n{CLEAN}\n\n---\n",
    ],
)
def test_files_as_people_save_them(tmp_path, content):
    assert read(tmp_path, content) == MEANING


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("amp: true", "'amp' is given twice .first on line 5"),
        ("AMP: true", "'amp' is given twice"),
        ("batchsize: 8", "Did you mean 'batch_size'"),
        ("workers: []", "empty"),
        ("workers:", "missing"),
        ("workers: {low: 8, high: 2}", "empty: low 8 is above high 2"),
        ("workers: {low: 0, high: 2, log: true}", "above zero"),
        ("workers: {low: 0}", "both `low` and `high`"),
        ("workers: {low: 0, high: 4, by: 2}", "unknown range key 'by'"),
        ("workers: 2.5", "whole number"),
        ("workers: -1", "at least 0"),
        ("workers: 1,024", "must be a number"),
        ("workers: yes", "must be a number"),
        ("workers: [[1]]", "single value"),
        ("horizontal_flip_prob: .nan", "must be a number"),
        ("pretrained: maybe", "true or false"),
        ("optimizer: adam", "Did you mean 'adamw'"),
        ("optimizer: {low: 1, high: 2}", "takes a list"),
        ("\tworkers: 1", "tab"),
        ("workers: *nowhere", "not valid YAML"),
    ],
)
def test_mistakes_are_named_with_their_line(tmp_path, line, complaint):
    with pytest.raises(BadInputError, match=f"space.yaml, line 7: .*{complaint}"):
        read(tmp_path, f"{CLEAN}  {line}\n")


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("", "is empty"),
        ("#" * (2**20 + 1), "larger than the limit of 1MiB"),
        ("knobs: " + "[" * 5000, "nested deeper"),
        ("knobs: &a [*a]", "nested deeper"),
        (
            "a0: &a0 [1]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 9}]\n" for n in range(1, 12)),
            "once aliases are expanded",
        ),
        (CLEAN + "---\nepochs: 2", "second YAML document"),
        ("format: 2\nnovelty: 1", "format 2.*Upgrade"),
        (b"\x89PNG\0\0\x81", "not a text file"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else None,
)
def test_files_beyond_the_limits_are_refused(tmp_path, content, complaint):
    with pytest.raises(BadInputError, match=complaint):
        read(tmp_path, content)


def test_set_takes_what_a_file_takes():
    words = ["rgb_seq_length=16,3,8", "lr={low: 1e-4, high: 1e-2, log: on}", "amp=[off,on]"]
    assert parse_domains(parse_assignments("--set", [*words, "input_type = 2d"]), KNOBS) == MEANING


@pytest.mark.parametrize(
    "words", [["lr"], ["lr="], ["=1"], ["lr=0,001"], ["lr=1", "lr=2"], ["lr=[1"]]
)
def test_bad_assignments_are_quoted_back(words):
    with pytest.raises(BadInputError, match=r"^--set "):
        parse_domains(parse_assignments("--set", words), KNOBS)


rates = st.floats(1e-9, 10)


@given(st.lists(st.integers(1, 512), min_size=1), rates, rates, st.booleans(), st.booleans())
def test_any_space_reads_back_as_written(sizes, one, other, log, flow):
    low, high = sorted([one, other])
    text = yaml.safe_dump(
        {"batch_size": sizes, "lr": {"low": low, "high": high, "log": log}}, default_flow_style=flow
    )
    assert parse_domains(parse_yaml(text, "file"), KNOBS) == {
        "batch_size": Choice(values=tuple(sorted(set(sizes)))),
        "lr": fixed(low) if low == high else Range(low=low, high=high, log=log),
    }


@given(rates, rates, st.booleans(), st.integers())
def test_draws_stay_in_their_range(low, width, log, seed):
    domain = Range(low=low, high=low + width, log=log)
    assert domain.draw(random.Random(seed)) in domain


@given(st.text("lr:amp[]{},&*!|>'\" \n\t-?0.1e#<%\x01", max_size=30))
def test_any_text_is_a_space_or_a_located_error(text):
    try:
        domains = parse_domains(parse_yaml(text, "file"), KNOBS)
    except BadInputError as error:
        assert str(error).startswith("file: ")
    else:
        assert set(domains) <= {"lr", "amp"}


@pytest.mark.parametrize(
    ("word", "encoding"), [("猫", "shift-jis"), ("кот", "cp1251"), ("é", "cp1252")]
)
def test_an_encoding_that_could_only_be_guessed_is_refused(tmp_path, word, encoding):
    with pytest.raises(BadInputError, match=r"space\.yaml .* Save it as UTF-8"):
        read(tmp_path, f"knobs: {{}} # {word}\n".encode(encoding))


def test_a_pasted_minus_is_mended_except_within_quotes():
    plain, quoted = parse_yaml('[\u22121, "a \u2212 b"]', "").items()
    assert (plain.value, quoted.exact) == ("-1", "a \u2212 b")


def test_steps_and_a_list_that_starts_with_zero_are_choices(tmp_path):
    stepped = read(tmp_path, "knobs: {lr: {low: 0.1, high: 0.3, step: 0.1}}")
    assert stepped["lr"].values == (0.1, 0.2, 0.3)
    listed = parse_assignments("--set", ["hue=0,0.1,0.2"]).mapping()["hue"]
    assert [item.value for item in listed.items()] == ["0", "0.1", "0.2"]


def test_a_whole_range_draws_its_ends_as_often_as_the_rest():
    rng = random.Random(0)
    counts = Counter(Range(low=1, high=3).draw(rng) for _ in range(3000))
    assert all(900 < counts[value] < 1100 for value in (1, 2, 3))


def test_reading_allocates_no_more_than_the_file_and_refuses_a_large_one_unread(tmp_path):
    (small := tmp_path / "small").write_text("a")
    with (large := tmp_path / "large").open("w") as file:
        file.truncate(2**31)
    tracemalloc.start()
    try:
        assert read_text(small, 2**30) == "a"
        with pytest.raises(BadInputError, match="larger than the limit"):
            read_text(large, 2**30)
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()
