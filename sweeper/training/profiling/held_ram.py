"""Host RAM that a whole run comes to hold, and a few steps do not: pinned batches, open videos."""

from collections.abc import Sequence

import torch

from sweeper.base.record import updated
from sweeper.data.media.containers import kept_open_bytes
from sweeper.data.media.source import MediaSpec
from sweeper.data.media.video import VideoFile
from sweeper.state.profile import LoaderFacts, RamFacts
from sweeper.training.cache_plan import CachePlan
from sweeper.training.loader import Loader
from sweeper.training.loop import Trainer

_MOST_ITEMS = 20_000  # that are looked through for long videos


def with_loaders(facts: RamFacts, trainer: Trainer, cache_plan: CachePlan) -> RamFacts:
    """Adds what each loader will hold, and takes out what measuring has pinned so far."""
    pinned_bytes = torch.cuda.host_memory_stats().get("allocated_bytes.current", 0)
    return updated(
        facts,
        peak_bytes=max(0, facts.peak_bytes - pinned_bytes),
        train=_loader_facts(trainer.train_loader, cache_plan.train),
        val=_loader_facts(trainer.val_loader, cache_plan.val),
    )


def open_video_bytes(media: Sequence[MediaSpec]) -> int:
    """The most that one process keeps open of these media's files."""
    sources = (media[at].source for at in range(0, len(media), 1 + len(media) // _MOST_ITEMS))
    files = {it.path: (it.file_frames, it.size) for it in sources if isinstance(it, VideoFile)}
    return kept_open_bytes(files.values())


def _loader_facts(loader: Loader, media: Sequence[MediaSpec]) -> LoaderFacts:
    sizes: list[int] = []

    def note(tensor: torch.Tensor) -> torch.Tensor:
        sizes.append(tensor.nbytes)
        return tensor

    loader.one_sample(0).map(note)
    return LoaderFacts(tensor_bytes=tuple(sizes), open_video_bytes=open_video_bytes(media))
