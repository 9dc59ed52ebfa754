"""Fetching pretrained weights. This is the only place that contacts another machine."""

import hashlib
import logging
import os
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import urlopen

_CONNECT_S = 10.0


class WeightsUnavailableError(Exception):
    """Pretrained weights cannot be fetched. The message says why."""


@dataclass(frozen=True)
class WeightsSource:
    """Where a backbone's pretrained weights are published."""

    backbone: str
    hub_id: str | None = None  # on Hugging Face
    url: str | None = None

    def __str__(self) -> str:
        return self.hub_id or self.url or "nowhere"


def fetch_weights(source: WeightsSource) -> Path:
    """The weights' file, from the usual download cache if it is there."""
    if source.hub_id:
        return _from_hugging_face(source.hub_id)
    if source.url:
        return _from_url(source.url)
    raise WeightsUnavailableError("none are published")


def sha256_of(path: Path) -> str:
    """Hash a file of weights, so that a sweep can record which it used."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _from_hugging_face(hub_id: str) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import huggingface_hub

    huggingface_hub.utils.disable_progress_bars()  # type: ignore[attr-defined]
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    cached = huggingface_hub.try_to_load_from_cache(hub_id, "model.safetensors")
    if isinstance(cached, str):
        return Path(cached)
    _refuse_if_offline()
    try:
        return Path(huggingface_hub.hf_hub_download(hub_id, "model.safetensors"))
    except Exception as error:  # the hub's errors share no base class
        response = getattr(error.__cause__ or error, "response", None)
        cause = "the hub cannot be reached" if response is None else f"HTTP {response.status_code}"
        cause = str(error.strerror) if isinstance(error, OSError) and error.strerror else cause
        raise WeightsUnavailableError(f"{hub_id} could not be downloaded ({cause})") from None


def _from_url(url: str) -> Path:
    import torch.hub

    path = Path(torch.hub.get_dir()) / "checkpoints" / Path(urlsplit(url).path).name
    if not path.is_file():
        _refuse_if_offline()
        try:
            # torch has no time limit, and behind a firewall that drops packets would wait minutes.
            urlopen(url, timeout=_CONNECT_S).close()
            path.parent.mkdir(parents=True, exist_ok=True)
            torch.hub.download_url_to_file(url, str(path), progress=False)
        except OSError as error:
            raise WeightsUnavailableError(f"{url} could not be downloaded ({error})") from None
    return path


def _refuse_if_offline() -> None:
    if os.environ.get("HF_HUB_OFFLINE", "").lower() in ("1", "true", "yes", "on"):
        raise WeightsUnavailableError("they are not in the cache, and HF_HUB_OFFLINE is set")
