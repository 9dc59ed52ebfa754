"""Non-maximum suppression (NMS). Rows are corners, as shares of the image, then class and score."""

import torch
from torch import Tensor
from torchvision.ops import batched_nms

from .items import CLASS, MOST_DETECTIONS
from .models import Outputs

SCORE = 5  # a detection's last column, where a box has its role
LEAST_SCORE, _MOST_CANDIDATES, SAME_OBJECT_IOU = 0.001, 1000, 0.5


def best_candidates(outputs: Outputs) -> Tensor:
    """Each image's surest boxes, the best first: [batch, candidates, 6]."""
    boxes, scores = outputs.candidates()
    classes = scores.shape[2]
    best, places = scores.flatten(1).topk(min(_MOST_CANDIDATES, scores[0].numel()))
    boxes = boxes.gather(1, (places // classes)[..., None].expand(-1, -1, 4)).clamp(0, 1)
    return torch.cat([boxes, (places % classes)[..., None], best[..., None]], dim=2)


def suppressed(rows: Tensor) -> Tensor:
    """One image's detections, from its candidates. On a GPU the host waits for it, twice."""
    rows = rows[rows[:, SCORE] >= LEAST_SCORE]
    kept = batched_nms(rows[:, :4], rows[:, SCORE], rows[:, CLASS], SAME_OBJECT_IOU)
    return rows[kept[:MOST_DETECTIONS]]


def suppressed_at_once(rows: Tensor) -> Tensor:
    """As `suppressed`, for a whole batch and with no wait. Rows that are left over are zero.

    Each round keeps every image's best remaining box, and drops those that overlap it.
    """
    is_left = rows[..., SCORE] >= LEAST_SCORE
    # Classes are moved apart just as torchvision does it, so that overlaps round alike.
    largest = rows[..., :4].where(is_left[..., None], 0).amax((1, 2), keepdim=True)
    corners = rows[..., :4] + rows[..., CLASS, None] * (largest + 1)
    starts, ends = corners.split(2, dim=2)
    areas = (ends - starts).prod(2)
    images, chosen, is_real = torch.arange(len(rows), device=rows.device), [], []
    for _ in range(min(MOST_DETECTIONS, rows.shape[1])):
        is_any, best = is_left.max(1)  # the first of equals
        chosen.append(best)
        is_real.append(is_any)
        start, end = corners[images, best, None].split(2, dim=2)
        overlaps = (ends.minimum(end) - starts.maximum(start)).clamp_(min=0).prod(2)
        ious = overlaps / (areas.gather(1, best[:, None]) + areas - overlaps)
        is_left.masked_fill_(ious > SAME_OBJECT_IOU, False).scatter_(1, best[:, None], False)
    found = rows[images[:, None], torch.stack(chosen, dim=1)]
    return found.where(torch.stack(is_real, dim=1)[..., None], 0)
