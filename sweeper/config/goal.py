"""Which way a metric is better."""

from typing import Literal, get_args

from sweeper.base.errors import unknown_name

Goal = Literal["maximize", "minimize", "none"]  # "none" is for a sweep that only times


def sign_of(goal: Goal) -> float:
    """What a metric is multiplied by to give its objective value, of which more is better."""
    return -1.0 if goal == "minimize" else 1.0


def parse_goal(text: str) -> Goal:
    """`maximize` or `minimize`, in any of their usual spellings."""
    goals: tuple[Goal, ...] = get_args(Goal)[:2]
    for goal in goals:
        if text.lower() in (goal, goal[:3], goal.replace("z", "s")):
            return goal
    raise unknown_name("goal", text, goals)


def format_metric(value: float) -> str:
    """Three decimals, or three digits of a tiny loss."""
    return f"{value:.3g}" if 0 < abs(value) < 0.01 else f"{value:.3f}"


def format_gain(value: float) -> str:
    """A difference of two scores, with its sign."""
    return f"{value:+.3f}" if abs(value) >= 0.001 or abs(value) < 1e-12 else f"{value:+.2g}"
