from contextlib import suppress
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from sweeper.base.errors import BadInputError
from sweeper.tao.apply import apply_knobs
from sweeper.tao.document import Document
from sweeper.tao.spec import spec_of
from sweeper.tao.traps import traps_of
from tests.tao.specs import ACTION, BY_NETWORK, OLD_ACTION, TINY, spec_at

NAMES = st.sampled_from(["alpha", "beta", "gamma_2", "delta"])
TEXTS = st.text("ab /*#:{}'\"\\é-0", max_size=8)
VALUES = st.one_of(st.integers(-99, 999), st.floats(1e-9, 1e3), st.booleans(), TEXTS)
TREES = st.dictionaries(
    NAMES,
    st.recursive(VALUES, lambda inner: st.dictionaries(NAMES, inner, min_size=1), max_leaves=8),
    min_size=1,
)
ENDINGS = st.sampled_from(["\n", "\r\n"])


def flat(tree, prefix=""):
    found = {}
    for name, value in tree.items():
        found |= (
            flat(value, f"{prefix}{name}.") if isinstance(value, dict) else {prefix + name: value}
        )
    return found


def as_read(values):
    return {key: str(it).lower() if isinstance(it, bool) else str(it) for key, it in values.items()}


def proto_of(tree, draw, ending):
    def gap():
        return draw(st.sampled_from([" ", ending, f"{ending}\t ", f' # a "{{ note: 1{ending}']))

    text = ""
    for name, value in tree.items():
        if isinstance(value, dict):
            opener = draw(st.sampled_from(["{", " {", ": {"]))
            text += f"{name}{opener}{gap()}{proto_of(value, draw, ending)}}}{gap()}"
            continue
        word = as_read({name: value})[name]
        if isinstance(value, str):
            quote = draw(st.sampled_from("'\""))
            word = quote + value.replace("\\", "\\\\").replace(quote, f"\\{quote}") + quote
        text += f"{name}{draw(st.sampled_from([':', ': ', ' : ']))}{word}{gap()}"
    return text


def some_key(tree, data):
    """One that is there, or a new one."""
    key = data.draw(st.sampled_from(sorted(flat(tree))))
    block = key[: key.rfind(".") + 1]
    return data.draw(st.sampled_from([key, f"{block}new", f"{block}new.inner"]))


def is_one_edit(before, after, entry):
    if entry:
        return after.startswith(before[: entry.start]) and after.endswith(before[entry.end :])
    added = len(after) - len(before)
    return any(after[:at] + after[at + added :] == before for at in range(len(before) + 1))


@given(TREES, VALUES, ENDINGS, st.data())
def test_protobuf_text_in_any_layout_is_read_and_changed_in_one_place(tree, value, ending, data):
    text = proto_of(tree, data.draw, ending)
    document, key = Document(Path("s"), text, is_yaml=False), some_key(tree, data)
    assert dict(document.root.leaves()) == as_read(flat(tree))
    changed = document.with_value(key, value)
    assert dict(changed.root.leaves()) == as_read(flat(tree) | {key: value})
    assert is_one_edit(text, changed.text, document.find(key))
    assert ending not in text or "\n" not in changed.text.replace(ending, "")


@given(TREES, VALUES, ENDINGS, st.sampled_from([False, True, None]), st.integers(2, 5), st.data())
def test_changed_yaml_means_the_same_to_pyyaml(tree, value, ending, flow, indent, data):
    text = yaml.safe_dump(tree, default_flow_style=flow, indent=indent, width=10**4)
    text = text.replace("\n", data.draw(st.sampled_from(["", "  # note: 1"])) + ending)
    document, key = Document(Path("s"), text, is_yaml=True), some_key(tree, data)
    changed = document.with_value(key, value)
    assert flat(yaml.safe_load(changed.text)) == flat(tree) | {key: value}
    assert is_one_edit(text, changed.text, document.find(key))
    assert "\n" not in changed.text.replace(ending, "")


@given(st.sampled_from([*BY_NETWORK.values(), OLD_ACTION]), st.data())
def test_a_damaged_spec_is_read_or_refused(text, data):
    at = data.draw(st.integers(0, len(text)))
    damage = data.draw(st.text("{}[]:\"'#\n\t -&*0", max_size=3))
    damaged = text[:at] + damage + text[at + data.draw(st.integers(0, 30)) :]
    with suppress(BadInputError):
        spec = spec_of(Document(Path("s"), damaged, is_yaml="label_map" in text))
        traps_of(spec)
        assert apply_knobs(spec, {}).spec.document.text == damaged
        assert apply_knobs(spec, {"input_size": 256}, epochs=3).spec.size[0] == 256


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("text", [ACTION, TINY])
def test_encoding_and_line_ends_survive(tmp_path, text, encoding):
    text = f"# café\n{text}".replace("\n", "\r\n")
    applied = apply_knobs(spec_at(tmp_path, text.encode(encoding)), {"batch_size": 6})
    assert applied.spec.document.to_bytes() == text.replace(": 4\r", ": 6\r").encode(encoding)


def test_a_pasted_spec_is_read_and_warned_of(tmp_path):
    pasted = TINY.replace(' "', "\u00a0\u201c").replace('"', "\u201d").replace("  ", "")
    spec = spec_at(tmp_path, pasted)
    assert [it.line for it in traps_of(spec) if it.kind == "pasted"] == [2]
    assert spec.knobs == spec_at(tmp_path, TINY).knobs


@pytest.mark.parametrize(
    ("text", "old", "new", "message"),
    [
        (TINY, '_tiny"', "_tiny", "line 4: a quote"),
        (TINY, '_tiny"\n}', '_tiny"', "line 1: `yolov4_config` is never closed"),
        (TINY, "80\n", "80 }\n", "line 12: this } closes nothing"),
        (TINY, "gpu: 4", "gpu:", "line 7: `batch_size_per_gpu` has no value"),
        (TINY, "gpu: 4", "gpu: four", "line 7: batch_size must be a number"),
        (TINY, "prob: 0.5", "prob: 0,5", "line 16: .* decimals with a point"),
        (TINY, "80\n", "80\nnum_epochs: 3\n", "line 9: .* also on line 8"),
        (TINY, "  output_width: 128\n", "", "line 13: .* no `output_width`"),
        (TINY, "yolov4_config", "ssd_config", "not a training spec"),
        (ACTION, "\n  ", "\n", "line 3: .* indentation"),
        (ACTION, "  batch_size", "\tbatch_size", "line 12: .* tab"),
        (ACTION, "train:", "train_config:", "line 2: .* Keep to one"),
    ],
)
def test_a_broken_spec_gets_its_line(tmp_path, text, old, new, message):
    with pytest.raises(BadInputError, match=message):
        spec_at(tmp_path, text.replace(old, new))


def test_a_value_that_others_refer_to_is_not_changed(tmp_path):
    spec = spec_at(tmp_path, ACTION.replace("size: 4", "size: &n 4").replace("rs: 1", "rs: *n"))
    assert spec.knobs["workers"] == 4
    with pytest.raises(BadInputError, match=r"line 12: .* cannot be changed alone"):
        apply_knobs(spec, {"batch_size": 8})
