"""What Slurm has allotted to this job on this node, which not every site enforces."""

import os


def cores() -> int | None:
    """The allotted cores; None outside Slurm."""
    return _number("SLURM_CPUS_ON_NODE")


def memory_bytes() -> int | None:
    """The allotted RAM; None outside Slurm, or without a limit."""
    by_core = (_number("SLURM_MEM_PER_CPU") or 0) * (cores() or 0)
    mebibytes = _number("SLURM_MEM_PER_NODE") or by_core
    return mebibytes * 2**20 or None


def _number(variable: str) -> int | None:
    """Slurm's 0 means no limit."""
    text = os.environ.get(variable, "")
    return (int(text) or None) if text.isdecimal() else None
