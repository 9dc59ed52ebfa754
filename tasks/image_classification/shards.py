"""One parquet file of images and labels, as Hugging Face's `datasets` writes it."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from sweeper.base.errors import BadInputError, unknown_name
from sweeper.base.text import some_of
from sweeper.config.data_options import DataOptions
from sweeper.data.layouts.table import heading_key
from sweeper.data.layouts.tree import DataFile

from .listing import ONE_CLASS, split_of
from .sheets import COLUMNS

_NAMED = ("path", "label", "group")
_LABELS = (*COLUMNS["label"], "fine_label")
_ROWS_AT_ONCE = 16
_BUFFER_BYTES = 2**20  # without a buffer, pyarrow reads a row group's whole column
_SUFFIXES = {b"\x89P": ".png", b"GI": ".gif", b"BM": ".bmp", b"RI": ".webp"}
_SUFFIXES |= dict.fromkeys((b"II", b"MM"), ".tif")


class Shard:
    """Each row's `labels` and `groups`, None where it has none. Images are read on demand."""

    def __init__(self, file: DataFile, options: DataOptions) -> None:
        self.file, named = file, options.mapping("columns")
        if unknown := next((name for name in named if name not in _NAMED), None):
            raise unknown_name("column", unknown, _NAMED)
        with _opened(file) as parquet:
            self._schema, self._rows = parquet.schema_arrow, parquet.metadata.num_rows
            groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
            self.image_bytes: int = sum(group.total_byte_size for group in groups)
        columns, class_names = self._schema.names, _class_names(self._schema)
        images = _image_columns(self._schema)
        self.image_column = self._one("path", named, images, images) or images[0]
        usual = [it for it in columns if heading_key(it) in _LABELS]
        labels = [it for it in usual if it in class_names] or usual or list(class_names)
        self.label_column = self._one("label", named, columns, labels)
        if self.label_column is None and split_of(file) != "test":
            raise self._unclear("label", columns)
        names = class_names.get(self.label_column or "", [])
        self.labels = [self._label(it, names) for it in self._column(self.label_column)]
        usual = [it for it in columns if heading_key(it) in COLUMNS["group"]]
        found = self._column(self._one("group", named, columns, usual[:1]))
        self.groups = [None if group is None else str(group) for group in found]

    def names(self) -> list[str]:
        """The name that each row's image once had as a file, or an empty one."""
        kind = self._schema.field(self.image_column).type
        has_names = pa.types.is_struct(kind) and kind.get_field_index("path") >= 0
        found = self._column(f"{self.image_column}.path" if has_names else None)
        return [(it["path"] if isinstance(it, dict) else it) or "" for it in found]

    def images(self) -> Iterator[tuple[str, bytes]]:
        """A file for each row, named by its number. One without an image is empty."""
        with _opened(self.file) as parquet:
            batches = parquet.iter_batches(
                _ROWS_AT_ONCE, columns=[self.image_column], use_threads=False
            )
            for row, cell in enumerate(it for batch in batches for it in batch[0].to_pylist()):
                content = cell["bytes"] if isinstance(cell, dict) else cell
                if content is None and cell and cell.get("path"):
                    raise BadInputError(
                        f"{self.file.path} holds only the paths of its images, such as "
                        f"{cell['path']}. List them in a CSV file with `path` and `label`."
                    )
                content = content or b""
                yield f"{row:07}{_SUFFIXES.get(content[:2], '.jpg')}", content

    def _one(
        self, role: str, named: Mapping[str, str], allowed: list[str], usual: list[str]
    ) -> str | None:
        """The column that the user has named for a role, or else the only usual one."""
        if role in named:
            usual = [it for it in allowed if heading_key(it) == heading_key(named[role])]
        if len(usual) > 1 or (role in named and not usual and split_of(self.file) != "test"):
            raise self._unclear(role, usual or allowed)
        return usual[0] if usual else None

    def _unclear(self, role: str, columns: list[str]) -> BadInputError:
        return BadInputError(
            f"{self.file.path} has the columns {some_of(columns, 12)}. Say which is the "
            f"{role.replace('path', 'image')}: --data-option columns={role}:NAME."
        )

    def _column(self, name: str | None) -> list[Any]:
        if name is None:
            return [None] * self._rows
        with _opened(self.file) as parquet:
            return list(parquet.read([name], use_threads=False)[0].to_pylist())

    def _label(self, value: Any, names: list[str]) -> str | None:
        if isinstance(value, list) and len(value) <= 1:
            value = value[0] if value else None
        if isinstance(value, list | dict | bytes):
            raise BadInputError(
                f"`{self.label_column}` in {self.file.path} holds more than one label for an "
                f"image, and {ONE_CLASS}. To read another column: --data-option columns=label:NAME."
            )
        if value in (None, "") or (value == -1 and (names or split_of(self.file) == "test")):
            return None
        if not (names and isinstance(value, int)):
            return str(value)
        if not 0 <= value < len(names):
            raise BadInputError(f"{self.file.path} has the label {value}, of {len(names)} classes.")
        return names[value]


def has_images(file: DataFile, is_shard: bool) -> bool:
    """Whether a file has a column of images. A damaged one is an error only if it `is_shard`."""
    try:
        with _opened(file) as parquet:
            return bool(_image_columns(parquet.schema_arrow))
    except BadInputError:
        if is_shard:
            raise
        return False


@contextmanager
def _opened(file: DataFile) -> Iterator[Any]:
    try:
        with (
            file.path.open("rb") as stream,
            pq.ParquetFile(stream, buffer_size=_BUFFER_BYTES, pre_buffer=False) as parquet,
        ):
            yield parquet
    except (OSError, pa.ArrowException) as error:
        raise BadInputError(
            f"{file.path} cannot be read as parquet ({str(error).strip().rstrip('.')}). Download "
            "it again; in a clone, with `git lfs pull`."
        ) from None


def _features(schema: Any) -> dict[str, Any]:
    try:
        return dict(json.loads(schema.metadata[b"huggingface"])["info"]["features"])
    except (KeyError, TypeError, ValueError):
        return {}


def _image_columns(schema: Any) -> list[str]:
    def holds_bytes(kind: Any) -> bool:
        if pa.types.is_struct(kind):
            return bool(kind.get_field_index("bytes") >= 0)
        return bool(pa.types.is_binary(kind) or pa.types.is_large_binary(kind))

    return [field.name for field in schema if holds_bytes(field.type)]


def _class_names(schema: Any) -> dict[str, list[str]]:
    """The names of each ClassLabel column's numbers. Namesakes get their number added."""
    found = {}
    for column, feature in _features(schema).items():
        if isinstance(feature, dict) and (names := feature.get("feature", feature).get("names")):
            counts = Counter(names)
            found[column] = [
                str(name) if counts[name] == 1 else f"{name} ({at})"
                for at, name in enumerate(names)
            ]
    return found
