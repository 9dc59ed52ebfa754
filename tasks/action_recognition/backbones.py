"""Which backbones there are, and where their pretrained weights come from."""

import functools

from sweeper.base.errors import BadInputError
from sweeper.training.vision.timm_task import usual_name
from sweeper.training.weights import WeightsSource

# TAO's 3D ResNets: the blocks in each stage, and whether they are bottlenecks.
INFLATABLE = {
    "resnet18": ((2, 2, 2, 2), False),
    "resnet34": ((3, 4, 6, 3), False),
    "resnet50": ((3, 4, 6, 3), True),
    "resnet101": ((3, 4, 23, 3), True),
    "resnet152": ((3, 8, 36, 3), True),
}
VIDEO_RESNETS = ("mc3_18", "r2plus1d_18", "r3d_18")


def canonicalise_backbone(backbone: str, input_type: str) -> str:
    """The backbone's usual name. Refuses one that cannot take this `input_type`."""
    name = usual_name(backbone)
    if input_type == "2d" and name in VIDEO_RESNETS:
        raise BadInputError(f"backbone {name} is a video network and needs input_type=3d.")
    has_3d_form = name.partition(".")[0] in INFLATABLE or name in VIDEO_RESNETS
    if input_type == "3d" and not has_3d_form:
        choices = ", ".join([*INFLATABLE, *VIDEO_RESNETS])
        raise BadInputError(f"backbone {name} has no 3d form. With input_type=3d use {choices}.")
    return name


def check_backbone(backbone: str) -> None:
    """Refuses a name that is neither timm's nor a video ResNet's."""
    from sweeper.training.vision.backbones import check_timm_name

    name = usual_name(backbone)
    if name not in VIDEO_RESNETS:
        check_timm_name(name, also_known=VIDEO_RESNETS)


@functools.cache
def weights_source(backbone: str) -> WeightsSource:
    """Where to fetch a backbone's pretrained weights."""
    from torchvision.models import get_model_weights

    from sweeper.training.vision.backbones import timm_weights

    if backbone in VIDEO_RESNETS:
        return WeightsSource(backbone, url=get_model_weights(backbone).DEFAULT.url)
    return timm_weights(backbone)
