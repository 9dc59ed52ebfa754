"""Hugging Face's parquet shards, and the images that are unpacked from them."""

import io
import json
import os
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from sweeper.base.errors import BadInputError
from sweeper.data import unpacked
from sweeper.tools.cache.run import list_cache
from tests.support import image_sets
from tests.support.frame_sets import decoded
from tests.support.image_sets import told, write

NAMES = ["reed", "fern", "moss"]


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    yield tmp_path / "plants"
    end_command()


def end_command():
    while unpacked._held:
        os.close(unpacked._held.popitem()[1])


def read(path, *options):
    return image_sets.read("image_classification", path, *options)


def shard(path, labels, blue=0, column="label", names=NAMES):
    """An image's red is its label, its green its row, and its blue tells the shard."""
    images = []
    for row, label in enumerate(labels):
        red = label if label in (0, 1, 2) else 9
        Image.new("RGB", (8, 8), (red, row, blue)).save(content := io.BytesIO(), "PNG")
        images.append(
            {"bytes": content.getvalue(), "path": f"{row}.png" if blue % 2 == 0 else None}
        )
    features = {"image": {"_type": "Image"}, column: {"names": names, "_type": "ClassLabel"}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})} if names else None
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({"image": images, column: labels}, metadata=metadata), path, 2)


@pytest.mark.parametrize("pattern", ["data/{}-0000{}-of-00002.parquet", "default/{}/000{}.parquet"])
def test_each_image_has_its_rows_class_and_the_folder_is_not_written_to(root, pattern):
    for at, split in enumerate(["train", "train", "validation", "validation", "test", "test"]):
        shard(root / pattern.format(split, at % 2), [-1] * 3 if split == "test" else [2, 0, 1], at)
    before = sorted(root.rglob("*"))
    data = read(root)
    assert (len(data.train), len(data.val), data.problems) == (6, 6, [])
    for item in (*data.train, *data.val):
        red, _, blue = np.ravel(decoded(item.image, [0], (1, 1)))
        assert (NAMES[red], blue > 1) == (item.label, item in data.val)
    assert sorted(root.rglob("*")) == before
    assert read(shutil.copytree(root, root.with_name("moved"))).fingerprint() == data.fingerprint()


def test_unlabelled_tests_are_not_validated_on_and_missing_shards_are_told(root):
    shard(root / "train-00000-of-00003.parquet", [0, 1, 2] * 4)
    shard(root / "test-00000-of-00001.parquet", [-1] * 3, 1)
    data = read(root)
    assert (len(data.train), len(data.val), data.classes) == (9, 3, sorted(NAMES))
    assert "Only 1 of the 3 shards" in told(data)


def test_the_cache_lists_what_is_unpacked_and_clears_it_once_it_is_idle(root):
    shard(root / "train.parquet", [0, 1] * 4)
    read(root)
    end_command()
    shard(root / "train.parquet", [0, 1, 2] * 4)
    image = read(root).train[0].image.path
    (listed,) = list_cache(None, root, clear=True)["sets"]
    assert (listed["size"], listed["entries"], image.exists()) == ("unpacked", 12, True)
    end_command()
    assert (list_cache(None, root, clear=True)["sets"], image.exists()) == ([], False)
    assert read(root).train[0].image.path.exists()


def test_an_unknown_column_can_be_named(root):
    shard(root / "train.parquet", ["a", "b"] * 4, column="Art", names=None)
    with pytest.raises(BadInputError, match=r"columns image, Art\..*columns=label:NAME"):
        read(root)
    assert read(root, "columns=label:Art").classes == ["a", "b"]


def test_classes_of_one_name_stay_apart(root):
    shard(root / "train.parquet", [0, 1, 2] * 4, names=["crane", "crane", "owl"])
    assert read(root).classes == ["crane (0)", "crane (1)", "owl"]


def test_what_cannot_be_read_is_refused_with_its_cause(root, monkeypatch):
    shard(root / "tags/train.parquet", [[0, 1], [1]])
    with pytest.raises(BadInputError, match="more than one label"):
        read(root)
    shard(root / "small/train.parquet", [0, 1])
    with pytest.raises(BadInputError, match="several versions of its train split"):
        read(root)
    monkeypatch.setattr(unpacked, "_SPARE_BYTES", 2**60)
    with pytest.raises(BadInputError, match="a larger disk"):
        read(root / "small")
    write(root / "clone/train-00000-of-00001.parquet", "version 1\noid sha256:0\nsize 9\n")
    with pytest.raises(BadInputError, match="git lfs pull"):
        read(root / "clone")
