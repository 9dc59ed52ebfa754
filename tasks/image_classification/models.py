"""Any timm model as a classifier."""

from pathlib import Path

from torch import Tensor, nn

from sweeper.config.knobs import KnobValues
from sweeper.training.vision.backbones import create_timm_model, freeze_start
from sweeper.training.vision.encoder import Normalise


class ImageClassifier(nn.Module):
    """Scores each class, from RGB of 0 to 255 as [batch, height, width, 3]."""

    def __init__(self, knobs: KnobValues, classes: int, weights: Path | None) -> None:
        super().__init__()
        self.network, settings = create_timm_model(
            str(knobs["backbone"]), classes, 3, int(knobs["input_size"]), weights, lambda it: it
        )
        self.backbone_tensors = freeze_start(
            self, float(knobs["frozen_fraction"]), settings["classifier"]
        )
        self.normalise = Normalise(settings)

    def forward(self, pixels: Tensor) -> Tensor:
        scores: Tensor = self.network(self.normalise(pixels))
        return scores
