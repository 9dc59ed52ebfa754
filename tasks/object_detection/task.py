"""The object-detection task: its knobs, and how it plugs into the training loop."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from PIL import Image, ImageDraw

from sweeper.base.errors import BadInputError
from sweeper.config.knobs import Knob, KnobValues
from sweeper.data.index import DataIndex, Split
from sweeper.data.media.drawing import IGNORED_COLOUR, class_colour, draw_tag
from sweeper.data.media.geometry import input_size, nearest_step
from sweeper.data.media.source import MediaSpec
from sweeper.data.resize.shrink import shrink_media, shrunk_size
from sweeper.data.resize.tree_copy import Shrink
from sweeper.training.task import Metric, Variations
from sweeper.training.vision import timm_task as shared
from sweeper.training.vision.colour import change_colours

from ..annotations.labels import Resize
from ..demo import small_sweep, write_demo_boxes
from .anchors import fit_anchors
from .items import OBJECT, BoxedImage
from .reading import DATA_OPTIONS, read_boxes
from .samples import BoxSamples, changes_colour

if TYPE_CHECKING:
    from torch import Tensor, nn

    from sweeper.training.inference.predictor import Predictor

    from .models import Outputs

_SMALLEST_SCALE, _LARGEST_SCALE = 0.6, 1.5  # as in TAO
# The first scale has the mean of all areas, so that a probe is right about the epoch.
_FIRST_TURN, _GOLDEN_STEP = 0.535, 0.6180339887
_NECK_PIXEL_BYTES = 40
_NECK_COST = 0.08  # against ResNet-18


class ObjectDetection(shared.PyramidTask[BoxedImage]):
    """Finds boxes with one of two detectors, like TAO's YOLOv4-tiny or its DetectNet_v2."""

    metric_name = "map50"
    space_file = Path(str(files("sweeper_spaces") / "object_detection.yaml"))
    knobs = (
        Knob(
            "model", "anchor", "Like YOLOv4-tiny, or like DetectNet_v2", choices=("anchor", "grid")
        ),
        shared.width_knob(416),
        shared.INPUT_HEIGHT,
        *shared.BACKBONE_KNOBS,
        Knob("mosaic_prob", 0.0, "Chance of a mosaic of four images", minimum=0, maximum=1),
        Knob("hue", 0.0, "The largest change of hue, in half turns", minimum=0, maximum=1),
        Knob("saturation", 1.0, "The largest factor on saturation", minimum=1, maximum=10),
        Knob("exposure", 1.0, "The largest factor on brightness", minimum=1, maximum=10),
        shared.JITTER,
        shared.HORIZONTAL_FLIP,
        shared.VERTICAL_FLIP,
        Knob(
            "randomize_input_shape_period",
            0,
            "Batches between changes of the input size; 0 for none",
            minimum=0,
        ),
        Knob(
            "nms_on",
            "device",
            "Where validation suppresses overlapping boxes",
            choices=("device", "cpu"),
            speed_only=True,
            cost="none",
        ),
    )
    data_options = DATA_OPTIONS
    read_data = staticmethod(read_boxes)
    write_demo_data = staticmethod(write_demo_boxes)
    samples = staticmethod(BoxSamples)
    quick_knobs = MappingProxyType({"input_size": 96} | shared.QUICK_KNOBS)
    demo_sweep = small_sweep(
        quick_knobs | {"input_size": 128, "mosaic_prob": 0.0},
        input_size=[64, 96, 128],
        model=["anchor", "grid"],
    )

    def canonicalise(self, data: DataIndex[BoxedImage], knobs: KnobValues) -> KnobValues:
        if knobs["compile"] and knobs["randomize_input_shape_period"]:
            raise BadInputError(
                "compile would start again for each size of randomize_input_shape_period."
            )
        return super().canonicalise(data, knobs)

    def relative_cost(self, knobs: KnobValues) -> float:
        return (shared.backbone_cost(knobs) + _NECK_COST) * shared.input_pixels(knobs)

    def activation_bytes(self, knobs: KnobValues) -> float:
        scale = _LARGEST_SCALE if knobs["randomize_input_shape_period"] else 1
        pixels = scale**2 * shared.input_pixels(knobs)
        return (shared.backbone_pixel_bytes(knobs) + _NECK_PIXEL_BYTES) * pixels

    def variations(self, knobs: KnobValues) -> Variations:
        lighter: list[KnobValues] = [
            {"mosaic_prob": 0.0},
            shared.halved_size(knobs),
            {"hue": 0.0, "saturation": 1.0, "exposure": 1.0},
            {"randomize_input_shape_period": 0},
            {"nms_on": "device"},
        ]
        return Variations(lighter, shared.larger_backbone(knobs))

    def media(self, item: BoxedImage, knobs: KnobValues, split: Split) -> Sequence[MediaSpec]:
        return [MediaSpec(item.image, input_size(knobs))]

    def shrinker(self, data: DataIndex[BoxedImage], shorter_side: int) -> Shrink:
        """What was not read keeps its size, and so its labels."""
        images, rewrites = set(), {}
        resizes: dict[str, dict[str, Resize]] = defaultdict(dict)
        for item in (*data.train, *data.val):
            if size := shrunk_size(item.image.size, shorter_side):
                images.add(str(item.image.path))
                if (origin := item.origin) and origin.rewrite:
                    rewrites[origin.location] = origin.rewrite
                    resizes[origin.location][origin.key] = origin.frame, size

        def shrink(source: Path, target: Path) -> bool:
            if (path := str(source)) in images:
                return shrink_media(source, target, shorter_side)
            if path in rewrites:
                target.write_bytes(rewrites[path](source, resizes[path]))
            return path in rewrites

        return shrink

    def draw_labels(
        self, data: DataIndex[BoxedImage], item: BoxedImage, picture: Image.Image
    ) -> None:
        pen = ImageDraw.Draw(picture)
        for *shares, kind, role in item.boxes.tolist():
            box = [it * side for it, side in zip(shares, picture.size * 2, strict=True)]
            if role == OBJECT:
                name, colour = data.all_classes[int(kind)], class_colour(int(kind))
                pen.rectangle(box, outline=colour, width=2)
                draw_tag(pen, (box[0], max(0, box[1] - 12)), name, colour)
            else:
                pen.rectangle(box, outline="white", width=3)
                pen.rectangle(box, outline=IGNORED_COLOUR, width=2)

    def augment(self, inputs: Any, targets: Any, knobs: KnobValues, step: int) -> tuple[Any, Any]:
        from torch.nn.functional import interpolate

        pixels = change_colours(*inputs) if changes_colour(knobs) else inputs
        if period := int(knobs["randomize_input_shape_period"]):
            turn = (_FIRST_TURN + step // period * _GOLDEN_STEP) % 1
            scale = _SMALLEST_SCALE + turn * (_LARGEST_SCALE - _SMALLEST_SCALE)
            width, height = (nearest_step(scale * side) for side in input_size(knobs))
            planes = pixels.permute(0, 3, 1, 2).float()
            pixels = interpolate(planes, (height, width), mode="bilinear").permute(0, 2, 3, 1)
        return pixels, targets

    def build_model(
        self, data: DataIndex[BoxedImage], knobs: KnobValues, weights: Path | None
    ) -> nn.Module:
        from .models import ANCHOR_COUNT, Detector

        anchors = fit_anchors(data.train, input_size(knobs), ANCHOR_COUNT)
        return Detector(knobs, len(data.classes), weights, anchors)

    def loss(self, outputs: Outputs, targets: list[Tensor]) -> Tensor:
        return outputs.loss(targets[0])

    def new_metric(self, data: DataIndex[BoxedImage], knobs: KnobValues) -> Metric:
        from .metric import MeanAveragePrecision

        return MeanAveragePrecision(len(data.classes), nms_on_cpu=knobs["nms_on"] == "cpu")

    def predictor(self, knobs: KnobValues, classes: Sequence[str]) -> Predictor:
        from .predictor import BoxPredictor

        return BoxPredictor(knobs, classes)
