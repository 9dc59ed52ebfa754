"""timm backbones, and loading weights into them with nothing left out unnoticed."""

import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import safetensors.torch
import timm
import torch
from timm.models import get_pretrained_cfg
from torch import Tensor, nn

from sweeper.base.errors import BadInputError, unknown_name
from sweeper.base.text import some_of
from sweeper.training.weights import WeightsSource


def check_timm_name(name: str, also_known: Iterable[str] = ()) -> None:
    """Refuse a backbone, or a tag of its weights, that timm does not know."""
    if not timm.is_model(name):
        raise unknown_name("backbone", name, [*timm.list_models(), *also_known])
    if "." in name and name not in (tagged := timm.list_pretrained(name.partition(".")[0] + ".*")):
        raise unknown_name("backbone", name, tagged)


def timm_weights(name: str) -> WeightsSource:
    """Where timm publishes a backbone's pretrained weights."""
    settings = get_pretrained_cfg(name)
    if settings is None:
        return WeightsSource(name)
    url = settings.url if isinstance(settings.url, str) else None
    return WeightsSource(name, settings.hf_hub_id, url or None)


def create_timm_model(
    name: str,
    classes: int,
    channels: int,
    size: int,
    weights: Path | None,
    adapt_first_kernel: Callable[[Tensor], Tensor],
) -> tuple[nn.Module, dict[str, Any]]:
    """Build a classifier, and give its timm settings. `adapt_first_kernel` widens RGB kernels."""
    published = get_pretrained_cfg(name)
    sized: dict[str, Any] = {"img_size": size} if published and published.fixed_input_size else {}
    model = timm.create_model(name, num_classes=classes, in_chans=channels, **sized)
    settings: dict[str, Any] = vars(model)["pretrained_cfg"]
    if weights is not None:
        given = read_weights(weights)
        # Transformers resample their position embeddings here.
        if convert := getattr(sys.modules[type(model).__module__], "checkpoint_filter_fn", None):
            given = convert(given, model)
        for layer in _names(settings["first_conv"]):
            kernel = given.get(f"{layer}.weight")
            if kernel is not None and kernel.ndim == 4 and kernel.shape[1] == 3:
                given[f"{layer}.weight"] = adapt_first_kernel(kernel.float())
        load_backbone(model, given, weights, heads=_names(settings["classifier"]))
    return model, settings


def read_weights(path: Path) -> dict[str, Tensor]:
    """Read a safetensors or torch file's tensors, without running any code in the file."""
    try:
        with path.open("rb") as file:
            is_safetensors = file.read(9)[8:] == b"{"
        content: Any = (
            safetensors.torch.load_file(path)
            if is_safetensors
            else torch.load(path, map_location="cpu", weights_only=True)
        )
    except Exception as error:  # each format fails in its own ways
        raise BadInputError(
            f"{path} is not a safetensors file or a plain torch state dict "
            f"({type(error).__name__})."
        ) from None
    for wrapper in ("state_dict", "model"):
        if isinstance(content, dict) and isinstance(content.get(wrapper), dict):
            content = content[wrapper]
    if not isinstance(content, dict):
        raise BadInputError(f"{path} holds no state dict.")
    tensors = {str(name): it for name, it in content.items() if isinstance(it, Tensor)}
    for prefix in ("module.", "model.", "network."):  # DataParallel, Lightning, `sweeper train`
        inner = [name for name in tensors if name.startswith(prefix)]
        tensors = {name.removeprefix(prefix): tensors[name] for name in inner} or tensors
    return tensors


def load_backbone(
    model: nn.Module, given: dict[str, Tensor], origin: Path, heads: Sequence[str]
) -> None:
    """Load all but the heads. A tensor that is missing or of another shape is an error."""
    prefixes = tuple(f"{head}." for head in heads)
    wanted = {
        name: tensor.shape
        for name, tensor in model.state_dict().items()
        if not name.startswith(prefixes) and not name.endswith("num_batches_tracked")
    }
    if unfit := [name for name in wanted if name not in given or given[name].shape != wanted[name]]:
        raise BadInputError(
            f"{origin} does not fit this backbone: {len(unfit)} of {len(wanted)} tensors are "
            f"missing or of another shape ({some_of(unfit)})."
        )
    model.load_state_dict({name: given[name] for name in wanted}, strict=False)


def freeze_start(
    model: nn.Module, share: float, heads: Sequence[str] | str | None = None
) -> list[str]:
    """Freeze the first `share` of the parameters of `model.network`, and return the names of all
    but the heads'. Batch norm's statistics are still updated."""
    prefixes = tuple(f"network.{head}." for head in _names(heads))
    tensors = model.get_submodule("network").named_parameters("network")
    names = [name for name, _ in tensors if not name.startswith(prefixes)]
    for name in names[: round(share * len(names))]:
        model.get_parameter(name).requires_grad_(False)
    return names


def _names(layers: str | Sequence[str] | None) -> list[str]:
    return [layers] if isinstance(layers, str) else list(layers or ())
