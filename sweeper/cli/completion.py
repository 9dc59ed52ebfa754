"""What Tab offers for a value. Each press starts the program, so imports wait until needed.

Typer keeps the offers that start with what is typed. Where none is left, the shell completes
file names itself.
"""

import shlex
from pathlib import Path
from typing import get_args


def tasks(incomplete: str) -> list[str]:
    """Task names, and files that begin as one of them does."""
    from sweeper.training.registry import task_names

    names = [it for it in task_names() if it.startswith(incomplete)]
    if names and incomplete:  # or `s` would become `segmentation`, though sweep.yaml was meant
        names += sorted(it.name for it in Path().glob(f"{incomplete}*"))
    return names


def sweeps(incomplete: str) -> list[str]:
    """Sweep folders, in results/ or in the folder that is typed."""
    from sweeper.store.folder import sweeps_in

    typed, slash, _ = incomplete.rpartition("/")
    try:
        found = [str(it.path) for it in sweeps_in(Path(typed + slash) if slash else None)]
    except OSError:
        return []
    return [it for it in found if shlex.quote(it) == it]  # bash would insert the others unquoted


def costs() -> list[str]:
    """What a pick can be cheapest in."""
    from sweeper.state.front import CostMeasure

    return [it.replace("_", "-") for it in get_args(CostMeasure)]
