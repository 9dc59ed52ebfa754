import pytest
import torch

from sweeper.training import loop
from sweeper.training.checkpoint import restore_checkpoint, save_checkpoint
from tests.support.dataset_tasks import BySample
from tests.training.custom.test_dataset_task import trainer_of


@pytest.mark.parametrize("optimizer", ["adamw", "sgd"])
@pytest.mark.parametrize("dtypes", [("bfloat16", "float16"), ("float16", "bfloat16")])
def test_a_trial_resumes_on_a_card_with_the_other_half_precision(
    monkeypatch, tmp_path, dtypes, optimizer
):
    def trainer_in(dtype):
        monkeypatch.setattr(loop, "autocast_dtype", lambda *_: getattr(torch, dtype))
        return trainer_of(BySample(), amp=True, optimizer=optimizer)

    first, second = map(trainer_in, dtypes)
    save_checkpoint(tmp_path / "checkpoint.pt", first, curve := [first.run_epoch(1)])
    assert restore_checkpoint(tmp_path / "checkpoint.pt", second) == curve
    assert all(map(torch.equal, first.model.parameters(), second.model.parameters()))
    epoch = second.run_epoch(2)
    assert epoch.precision != curve[0].precision
    assert epoch.train_loss < curve[0].train_loss
