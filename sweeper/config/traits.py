"""What the search and the reports may assume of whatever trains the trials.

They ask for the fact that they need, and never whether it is sweeper's loop or a user's command.
"""

from dataclasses import dataclass

from sweeper.config.command import Command


@dataclass(frozen=True)
class Traits:
    """The defaults describe sweeper's own training loop."""

    # Sweeper says when a trial validates, and on which items. Else each keeps its own schedule.
    controls_validation: bool = True
    # Sweeper reads the data, so `workers` and `cache` mean what it thinks, and every wait is timed.
    controls_loader: bool = True
    # A job ends at the epoch that was asked for. Else it may train on, or stop early by itself.
    controls_epochs: bool = True
    # A probe can time a few steps. Else only a first probe shows whether it takes whole epochs.
    reports_steps: bool = True
    can_pause: bool = True
    # A part of the data can be handed over. Else only the start-up hook can shorten an epoch.
    takes_data_fraction: bool = True
    # The metric is named like an accuracy, and may arrive as a percentage.
    may_report_percent: bool = False


def traits_of(command: Command | None, has_items: bool) -> Traits:
    """The traits of a user's command, or without one those of sweeper's loop."""
    if command is None:
        return Traits()
    return Traits(
        controls_validation=False,
        controls_loader=False,
        controls_epochs=False,
        reports_steps=False,
        can_pause=command.can_pause,
        takes_data_fraction=has_items or "data_fraction" in command.placeholders,
        may_report_percent=command.has_share_metric,
    )
