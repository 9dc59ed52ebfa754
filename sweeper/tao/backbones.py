"""Translates between TAO's names for backbones and ours, which are timm's where it has them."""

import re

from sweeper.tao.networks import Network

_TIMM_NAMES = {
    "resnet10": "resnet10t",
    "mobilenet_v1": "mobilenetv1_100",
    "mobilenet_v2": "mobilenetv2_100",
}
_RESNETS = tuple(f"resnet{it}" for it in (10, 18, 34, 50, 101))
_COMMON = (*_RESNETS, "vgg16", "vgg19", "efficientnet_b0")
_DETECTORS = (
    *_COMMON,
    *("darknet19", "darknet53", "mobilenet_v1", "mobilenet_v2", "squeezenet", "googlenet"),
)
_OFFERED = {
    "action_recognition": (*_RESNETS[1:], "resnet152", "i3d"),
    "yolo_v4": (*_DETECTORS, "cspdarknet19", "cspdarknet53"),
    "yolo_v4_tiny": ("cspdarknet_tiny", "cspdarknet_tiny_3l"),
    "detectnet_v2": _DETECTORS,
    "unet": (*_COMMON, "vanilla_unet", "vanilla_unet_dynamic", "shufflenet"),
}
_WITH_DEPTH = re.compile(r"(resnet|vgg|darknet|cspdarknet)_?(\d*)")
_IN_TIMM = (*_RESNETS[1:], "resnet152", "darknet53", "cspdarknet53", "efficientnet_b0")


def offered(network: Network) -> list[str]:
    """The backbones that TAO has for this network, under our names."""
    return [_TIMM_NAMES.get(it, it) for it in _OFFERED[network.name]]


def our_name(arch: str, depth: int | None = None) -> str:
    """Our name for a backbone written as `resnet` and 18, `resnet_18` or `resnet18.a1_in1k`."""
    name = arch.lower().partition(".")[0]
    if found := _WITH_DEPTH.fullmatch(name):
        name = f"{found[1]}{found[2] or depth or ''}"
    return _TIMM_NAMES.get(name, name)


def tao_name(network: Network, name: str) -> tuple[str, int | None]:
    """TAO's name for a backbone and, where that has a key of its own, the depth."""
    name = next((tao for tao, ours in _TIMM_NAMES.items() if ours == name), name)
    if (found := _WITH_DEPTH.fullmatch(name)) is None:
        return name, None
    if network.depth_key:
        return found[1], int(found[2])
    return f"{found[1]}{'_' if network.version == '5/6' else ''}{found[2]}", None


def stand_in(name: str) -> str:
    """The backbone that our task trains in place of this one: itself, if timm has it."""
    if name in _IN_TIMM or name in _TIMM_NAMES.values():
        return name
    is_small = name.startswith(("cspdarknet_tiny", "squeezenet", "shufflenet"))
    return "resnet10t" if is_small else "resnet18"
