"""Which way a metric is better."""

from typing import Literal, get_args

from sweeper.base.errors import unknown_name

Goal = Literal["maximize", "minimize", "none"]  # "none" is for a sweep that only times


def sign_of(goal: Goal) -> float:
    """A metric times this is its merit, of which more is always better."""
    return -1.0 if goal == "minimize" else 1.0


def parse_goal(text: str) -> Goal:
    goals: tuple[Goal, ...] = get_args(Goal)[:2]
    for goal in goals:
        if text.lower() in (goal, goal[:3], goal.replace("z", "s")):
            return goal
    raise unknown_name("goal", text, goals)


def format_metric(value: float) -> str:
    """A loss can be tiny."""
    return f"{value:.3g}" if 0 < abs(value) < 0.01 else f"{value:.3f}"


def format_gain(value: float) -> str:
    return f"{value:+.3f}" if abs(value) >= 0.001 or abs(value) < 1e-12 else f"{value:+.2g}"
