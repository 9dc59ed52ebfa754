"""pareto.png: its labels and its ranges, as Matplotlib draws them."""

import itertools
import math
from dataclasses import replace

import pytest
from matplotlib.text import Text

from sweeper.report.plots.labels import place_labels
from sweeper.report.plots.pareto import pareto_plot
from sweeper.report.plots.png import pareto_figure
from sweeper.store.folder import SweepFolder
from tests.support.commands import EXAMPLE
from tests.support.made_up import drawn, listed_sweep, troubled_truth
from tests.support.scripted import Scripted


def scripted(*results):
    sweep = Scripted()
    for size, (time_s, score) in enumerate(results):
        sweep.trial(time_s, score, seeds=2, size=size)
    return sweep.end()


def test_labels_lead_to_their_own_points_and_cover_no_other():
    plot = pareto_plot(listed_sweep(drawn(90), troubled_truth, stop_every=4).state)
    figure = pareto_figure(plot)
    figure.draw_without_rendering()
    (axes,) = figure.axes
    places = {it.label: (it.epoch_time_s, it.metric) for it in (*plot.front, *plot.others)}
    assert len(axes.texts) > 8
    assert all(text.xy == places[text.get_text().split()[-1]] for text in axes.texts)
    boxes = [Text.get_window_extent(text) for text in axes.texts]  # without their lines
    assert not any(one.overlaps(other) for one, other in itertools.combinations(boxes, 2))
    pixels = axes.transData.transform(list(places.values()))
    assert not any(box.contains(*pixel) for box in boxes for pixel in pixels)


def test_a_label_turns_away_from_a_neighbour():
    plot = pareto_plot(scripted((100, 0.5), (10, 0.8)))
    (width, height), (low, high) = (800, 400), plot.metric_range
    (usual, _) = place_labels(plot, [(width, height)])
    span = plot.time_range_s[1] / plot.time_range_s[0]
    neighbour = replace(
        plot.pick,
        trial=9,
        epoch_time_s=plot.pick.epoch_time_s * span ** (usual.offset[0] / width),
        metric=plot.pick.metric + (high - low) * usual.offset[1] / height,
    )
    (moved, _) = place_labels(replace(plot, others=[*plot.others, neighbour]), [(width, height)])
    assert moved.text == "Pick, trial 1"
    assert math.dist(moved.offset, usual.offset) > 20


def test_a_baseline_that_is_the_pick_has_one_label():
    labels = place_labels(pareto_plot(scripted((10, 0.8), (100, 0.5))), [(800, 400)])
    assert [label.text for label in labels] == ["Pick and baseline, trial 0"]


def test_every_interval_is_inside_the_axes():
    sweep = Scripted()
    for size, (time_s, score) in enumerate([(100, 0.5), (10, 0.8)]):
        sweep.trial(time_s, score, seeds=2, size=size)
    for time_s in (60, 170):
        sweep.time(0, time_s)
    plot = pareto_plot(sweep.end())
    (axes,) = pareto_figure(plot).axes
    assert plot.baseline.time_interval_s[1] > 1.15 * plot.baseline.epoch_time_s
    for dot in (plot.pick, plot.baseline):
        for end in zip(dot.time_interval_s, dot.metric_interval, strict=True):
            assert axes.viewLim.fully_contains(*end)


def test_chance_is_drawn_only_near_the_scores():
    assert pareto_plot(SweepFolder(EXAMPLE).read_state()).shows_chance
    (axes,) = pareto_figure(pareto_plot(scripted((100, 0.9), (10, 0.92)))).axes
    assert axes.get_ylim() == pytest.approx((0.9, 0.92), abs=0.15)
    assert "chance is 0.100" in axes.get_ylabel()
