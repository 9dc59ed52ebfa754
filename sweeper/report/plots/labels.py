"""Where the Pareto plot's labels go, so that each is read with its own point."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from sweeper.report.plots.pareto import Dot, ParetoPlot

Pixel = tuple[float, float]  # from the lower left corner
Size = tuple[float, float]

_LETTER, _LINE = 7.0, 15.0  # of 12-pixel text
_RING, _DOT = 11.0, 5.0  # a marker's radius
_GAPS = (11, 22, 36)  # between a marker and its label
# Scores mostly rise with time, so the upper left of the front is empty. Level and upright lines
# would lie on the intervals.
# Plotly loses a line that meets its label's corner at 45 degrees.
_ANGLES = (145, 35, 215, 325, 165, 15, 195, 345, 115, 65, 245, 295)
_CLEARANCE = 4.0
_CLASH = 100.0  # the cost of leaving the plot or covering a label; covering a point costs 1
_MOST_NUMBERED = 12


@dataclass(frozen=True)
class Label:
    """A text that a line joins to its point."""

    dot: Dot
    text: str
    offset: Pixel  # from the point to the middle of the text
    marker_radius: float


def place_labels(plot: ParetoPlot, sizes: Sequence[Size]) -> list[Label]:
    """Labels for the pick, the baseline and the front that suit a plot of each of these sizes.

    A front point's number is left out if it has no free place.
    """
    views = [_View(plot, size) for size in sizes]
    roles: dict[int, list[str]] = {}
    named = {"pick": plot.pick, "baseline": plot.baseline, "stand-in": plot.stand_in}
    for role, dot in named.items():
        if dot:
            roles.setdefault(dot.trial, []).append(role)
    numbered = plot.front[:: math.ceil(len(plot.front) / _MOST_NUMBERED) or 1]
    labels = []
    for dot in {it.trial: it for it in (*named.values(), *numbered) if it}.values():
        own = roles.get(dot.trial)
        text = f"{' and '.join(own).capitalize()}, trial {dot.label}" if own else dot.label
        places = _places(dot, text, _RING if own else _DOT)
        costs = [sum(view.cost_of(place) for view in views) for place in places]
        if own or min(costs) < 1:
            labels.append(places[costs.index(min(costs))])
            for view in views:
                view.labels.append(labels[-1])
    return labels


def _places(dot: Dot, text: str, radius: float) -> list[Label]:
    """The places around a point, the nearest and likeliest first."""
    half_width, half_height = _half_size(text)
    places = []
    for gap in _GAPS:
        for angle in map(math.radians, _ANGLES):
            across, up = math.cos(angle), math.sin(angle)
            # Wholly to one side, since the point's interval stands upright.
            x = (radius + gap) * across + math.copysign(half_width - _CLEARANCE, across)
            y = (radius + gap) * up + math.copysign(half_height, up)
            places.append(Label(dot, text, (x, y), radius))
    return places


def _half_size(text: str) -> Size:
    return _LETTER * len(text) / 2 + _CLEARANCE, _LINE / 2


class _View:
    """The plot at one size in pixels, with the labels that it has so far."""

    def __init__(self, plot: ParetoPlot, size: Size) -> None:
        self._plot, self._size = plot, size
        self._points = {self._pixel(dot) for dot in (*plot.front, *plot.others, *plot.stopped)}
        self._rings = {self._pixel(it) for it in (plot.pick, plot.baseline, plot.stand_in) if it}
        self.labels: list[Label] = []

    def cost_of(self, label: Label) -> float:
        """Less than 1 if the label is inside the plot, and it and its line cover nothing."""
        (x, y), (half_width, half_height) = self._middle(label), _half_size(label.text)
        own, (width, height) = self._pixel(label.dot), self._size

        def covers(point: Pixel, wider: float, taller: float) -> bool:
            return (
                abs(point[0] - x) < half_width + wider and abs(point[1] - y) < half_height + taller
            )

        clashes = sum(covers(self._middle(it), *_half_size(it.text)) for it in self.labels)
        clashes += sum(covers(ring, _RING, _RING) for ring in self._rings - {own})
        clashes += not (half_width < x < width - half_width and 0 < y < height - half_height)
        reach = math.hypot(*label.offset) + half_width + 2 * _DOT
        near = [point for point in self._points - {own} if math.dist(point, own) < reach]
        covered = sum(covers(point, _DOT, _DOT + _CLEARANCE) for point in near)
        crossed = sum(_is_on_line(point, own, label.offset) for point in near)
        return _CLASH * clashes + covered + crossed

    def _middle(self, label: Label) -> Pixel:
        x, y = self._pixel(label.dot)
        return x + label.offset[0], y + label.offset[1]

    def _pixel(self, dot: Dot) -> Pixel:
        (fastest, slowest), (low, high) = self._plot.time_range_s, self._plot.metric_range
        across = math.log(dot.epoch_time_s / fastest) / math.log(slowest / fastest)
        return across * self._size[0], (dot.metric - low) / (high - low) * self._size[1]


def _is_on_line(point: Pixel, start: Pixel, offset: Pixel) -> bool:
    x, y, length = point[0] - start[0], point[1] - start[1], math.hypot(*offset)
    along, aside = x * offset[0] + y * offset[1], x * offset[1] - y * offset[0]
    return 0 < along / length < length and abs(aside / length) < _DOT + 1
