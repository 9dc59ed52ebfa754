"""Uses a trained classifier on new images."""

from sweeper.data.media.geometry import CROP_HEADROOM
from sweeper.training.inference.predictor import Geometry, LabelPredictor

from .samples import LONGEST


class ImagePredictor(LabelPredictor):
    """Gives an image the class of its centre crop."""

    def geometry(self) -> Geometry:
        size = int(self.knobs["input_size"])
        side = round(size * CROP_HEADROOM)
        return {"shorter_side": side, "longest_ratio": LONGEST, "centre_crop": size}
