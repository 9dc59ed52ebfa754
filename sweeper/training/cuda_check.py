"""Checking that torch can use each GPU. Run it as a process, since CUDA does not survive a fork."""

import json
from typing import Any

import torch


def describe_devices() -> dict[str, Any]:
    """Report torch's version and each GPU, with the error if a kernel cannot run on it."""
    report: dict[str, Any] = {"torch": torch.__version__, "devices": [], "error": None}
    try:
        torch.cuda.init()
        count = torch.cuda.device_count()
    except (AssertionError, RuntimeError) as error:  # a CPU build asserts
        return report | {"error": str(error)}
    for index in range(count):
        properties = torch.cuda.get_device_properties(index)
        failure = None
        try:
            # `is_available()` is true even when the build has no kernels for the card.
            (torch.ones(1, device=f"cuda:{index}") + 1).item()
        except RuntimeError as error:
            failure = str(error)
        report["devices"].append(
            {
                "uuid": str(properties.uuid),
                "name": properties.name,
                "memory_bytes": properties.total_memory,
                "error": failure,
            }
        )
    return report


if __name__ == "__main__":
    print(json.dumps(describe_devices()))
