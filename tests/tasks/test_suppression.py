import pytest
import torch
from sweeper_tasks.object_detection.suppression import SCORE, suppressed, suppressed_at_once


@pytest.mark.parametrize(("count", "classes", "side"), [(1000, 80, 0.3), (1000, 1, 1), (7, 2, 1)])
def test_a_whole_batch_is_suppressed_exactly_as_torchvision_does_each_image(count, classes, side):
    torch.manual_seed(0)
    centres, sizes = torch.rand(6, count, 2), side * torch.rand(6, count, 2)
    corners = torch.cat([centres - sizes, centres + sizes], dim=2).clamp(0, 1)
    corners[1] = (corners[1] * 4).round() / 4  # empty boxes, doubles, and overlaps of just a half
    scores = torch.rand(6, count).sort(descending=True).values
    scores[2] = scores[2].round(decimals=1)  # ties
    scores[3] *= 0.00105  # few that count
    scores[4] = 0
    scores[5, 0] = torch.nan
    kinds = torch.randint(classes, (6, count, 1))
    rows = torch.cat([corners, kinds, scores[..., None]], dim=2)
    for found, candidates in zip(suppressed_at_once(rows), rows, strict=True):
        assert torch.equal(found[found[:, SCORE] > 0], suppressed(candidates))
