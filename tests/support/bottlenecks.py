"""A built case for each bottleneck that a CPU can show."""

from dataclasses import dataclass, field

from tests.support.commands import REMOTE, STAGED
from tests.support.frame_sets import write_frame_set

_USUAL = {"rgb_seq_length": 4, "input_size": 56, "batch_size": 4, "workers": 1, "step_ms": 2.0}


@dataclass(frozen=True)
class Case:
    changes: dict = field(default_factory=dict)
    task: str = STAGED
    size: tuple = (64, 64)
    train: int = 32
    val: int = 4

    @property
    def knobs(self):
        return _USUAL | self.changes

    def write_data(self, folder):
        return write_frame_set(folder, self.size, train=self.train, val=self.val, frames=4)


CASES = {
    "storage": Case(task=REMOTE),
    "decode": Case(size=(960, 540)),
    "augment": Case({"blur": 400}),
    "transfer": Case({"rgb_seq_length": 256, "input_size": 112, "cache": True, "step_ms": 0.5}),
    "compute": Case({"step_ms": 60.0}),
    "validation": Case(size=(640, 360), train=8, val=96),
}
