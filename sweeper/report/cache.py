"""What the cache will take, in words."""

from sweeper.base.units import format_bytes, format_duration, format_size
from sweeper.config.loading import CacheForecast


def describe_cache(
    forecast: CacheForecast, size: tuple[int, int], has_smaller_sizes: bool = False
) -> str:
    """What the cache will take in space and time at this image size, in sentences."""
    filling = "nothing to fill"
    if forecast.fill_s:
        filling = f"about {format_duration(forecast.fill_s)} to fill"
        filling += " what fits" if forecast.room_bytes < forecast.needed_bytes else ""
    needed, room = format_bytes(forecast.needed_bytes), format_bytes(forecast.room_bytes)
    disk, ram = format_bytes(forecast.free_disk_bytes), format_bytes(forecast.free_ram_bytes)
    sentences = [
        f"Cache: all the data takes {needed} at {format_size(size)}, with {filling}"
        + ("; each smaller size is a copy of its own." if has_smaller_sizes else "."),
        f"It may use {room} in {forecast.folder} ({disk} of disk and {ram} of RAM are free).",
    ]
    if forecast.miss_share:
        sentences.append(
            f"{forecast.miss_share:.0%} of the training set will not fit, and is decoded in every "
            "epoch; see --cache-size and --cache-dir."
        )
    if forecast.disk_share:
        sentences.append(
            f"{forecast.disk_share:.0%} of it will be read from disk, as RAM is too small."
        )
    return " ".join(sentences)
