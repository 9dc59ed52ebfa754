"""Opens images with their mask files, and gives each value of the masks its class."""

import zlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from sweeper.base.units import format_size
from sweeper.data.index import DataRequest
from sweeper.data.kept_index import KeptIndex
from sweeper.data.layouts.image_set import open_all
from sweeper.data.layouts.notes import Notes
from sweeper.data.layouts.tree import DataFile
from sweeper.data.media.image_file import ImageFile, open_image
from sweeper.data.media.source import UnreadableError

from .items import MaskedImage
from .legend import Legend
from .masks import VOID, MaskFile, MaskHistogram, read_histogram
from .meaning import MaskClasses, interpret
from .orientation import are_masked_as_stored, has_same_shape, is_ambiguous

_Pair = tuple[ImageFile, MaskHistogram]


def masked_images(
    images: Mapping[str, DataFile],
    masks: Mapping[str, DataFile],
    legend: Legend | None,
    request: DataRequest,
    notes: Notes,
) -> tuple[list[MaskedImage], MaskClasses]:
    """The items for those of `images` that open, and what their masks' values mean."""
    opened = open_all(
        lambda name: _open(images[name], masks[name], request.kept),
        list(images),
        request.on_progress,
        notes,
    )
    first = next(iter(opened))
    notes.reading.append(f"Images and masks are paired as {first} and {masks[first].name} are.")
    if alphas := sum(histogram.channel == "alpha" for _, histogram in opened.values()):
        notes.reading.append(f"Masks that are read from their alpha channel: {alphas:,}.")
    meaning = interpret([histogram for _, histogram in opened.values()], legend, request, notes)
    files = [(image, mask.file) for image, mask in opened.values()]
    as_stored = are_masked_as_stored(files, request.kept)
    return [_item(name, pair, meaning, as_stored, notes) for name, pair in opened.items()], meaning


def _open(image_file: DataFile, mask_file: DataFile, kept: KeptIndex) -> _Pair:
    image = open_image(image_file.path, kept)
    try:
        histogram = read_histogram(mask_file.path, kept)
    except UnreadableError as error:
        raise UnreadableError(f"{mask_file.name}: {error}") from None
    if not any(has_same_shape(it, histogram.file) for it in (image, image.as_stored())):
        sizes = format_size(image.size), format_size(histogram.file.size)
        raise UnreadableError(f"it is {sizes[0]}, and {mask_file.name} is {sizes[1]}")
    return image, histogram


def _item(
    name: str, pair: _Pair, meaning: MaskClasses, as_stored: bool, notes: Notes
) -> MaskedImage:
    """Builds one pair. `as_stored` decides an EXIF orientation that the shapes leave open."""
    image, read = pair
    if not has_same_shape(image, read.file) or (as_stored and is_ambiguous(image, read.file)):
        notes.case("image", "masked without its EXIF rotation, and so read without it", name)
        image = image.as_stored()
    if image.size != read.file.size:
        notes.case("image", "with a mask of another size, which is scaled to it", name)
    numbers = dict(sorted(meaning.numbers_in(read).items()))
    pixels = Counter[int]()
    for value, number in numbers.items():
        pixels[number] += read.counts[value]
    pixels.pop(VOID, None)
    if not pixels:
        notes.case("image", "whose mask is all void", name)
    digest = f"{zlib.crc32(ascii(numbers).encode()):08x}"  # other classes make it another mask
    facts = vars(replace(read.file, stamp=f"{read.file.stamp} {digest}"))
    mask = MaskFile(
        **facts, channel=read.channel, values=tuple(numbers), classes=bytes(numbers.values())
    )
    checksum = f"{image.checksum}:{mask.checksum}:{digest}"
    return MaskedImage(name, "", checksum, image, mask, tuple(sorted(pixels.items())))
