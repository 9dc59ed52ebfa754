"""The names that data sets give their splits."""

from typing import Literal

GivenSplit = Literal["train", "val", "test"]
SPLIT_NAMES: dict[str, GivenSplit] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev", "eval"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
