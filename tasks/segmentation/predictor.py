"""Uses a trained UNet on new images."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar

from sweeper.data.media.geometry import input_size
from sweeper.data.media.image_file import ImageFile
from sweeper.data.media.source import Size, Source
from sweeper.training.inference.predictor import Geometry, Mask, Prediction, Predictor

from .drawn_mask import DrawnMask
from .items import MaskedImage

if TYPE_CHECKING:
    from torch import Tensor


class MaskPredictor(Predictor):
    """Gives each pixel of the original picture a class."""

    gives = "mask"
    onnx_outputs: ClassVar = {
        "logits": "[batch, classes, height, width]: stretch them bilinearly to the picture's "
        "size, without aligned corners or antialiasing, and take the highest"
    }

    def item(self, source: Source) -> MaskedImage:
        assert isinstance(source, ImageFile)
        blank = DrawnMask(source.path, 1, (1, 1), 0, "", "", (), b"\0", "", "")
        return MaskedImage(source.path.name, self.classes[0], "", source, blank, ())

    def predictions(self, outputs: Tensor, sizes: Sequence[Size]) -> list[Prediction]:
        from .metric import predicted

        return [
            Mask(predicted(scores, height, width).byte().cpu().numpy())
            for scores, (width, height) in zip(outputs, sizes, strict=True)
        ]

    def exported(self, outputs: Tensor) -> dict[str, Tensor]:
        return {"logits": outputs}

    def geometry(self) -> Geometry:
        return {"resize": input_size(self.knobs)}
