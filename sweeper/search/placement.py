"""Where and when a job of some number of ranks can run.

This is backfilling. A wide job is held until its slots are free, and narrower ones may use them if
they are expected to end before it could start. So it never starves, and few slots stand idle.
"""

import functools
import math

from sweeper.search.costs import Costs
from sweeper.search.job_request import JobRequest
from sweeper.state.hardware import Node
from sweeper.state.sweep import SweepState
from sweeper.state.trial import Trial


class Placement:
    """The slots in one state of a sweep, perhaps with a job of `held_ranks` waiting for some."""

    def __init__(self, state: SweepState, held_ranks: int | None = None) -> None:
        self._state, self._held_ranks = state, held_ranks
        self.wait_s = functools.cache(self._wait_s)
        self.longest_s = functools.cache(self._longest_s)

    def node_for(self, request: JobRequest) -> Node | None:
        """The node to run a job on, or None if it cannot start now."""
        state, trial = self._state, self._state.trials[request.trial]
        nodes = self._free_nodes(trial.ranks)
        if self._held_ranks and self._request_s(request) > self._reserved[0]:
            nodes = [node for node in nodes if node != self._reserved[1]]
        # Apart, trials disturb each other less; together, they leave whole nodes for wide ones.
        spread = 1 if any(it.ranks > 1 for it in state.trials) else -1
        usual = state.hardware.slot_description
        return min(
            nodes,
            key=lambda it: (it.slot_description != usual, spread * state.free_slots(it)),
            default=None,
        )

    def _wait_s(self, ranks: int) -> float:
        """Until such a job could start; infinite if it is not to be chosen now."""
        if self._free_nodes(ranks):
            return 0.0
        if self._held_ranks:
            return math.inf
        return min((self._free_in_s(it, ranks) for it in self._state.nodes), default=math.inf)

    def _longest_s(self, ranks: int) -> float:
        """How long such a job may run without delaying the one that is held."""
        if not self._held_ranks or any(it != self._reserved[1] for it in self._free_nodes(ranks)):
            return math.inf
        return self._reserved[0]

    @functools.cached_property
    def _reserved(self) -> tuple[float, Node]:
        """When the held job will start, and where."""
        ranks = self._held_ranks or 1
        starts = ((self._free_in_s(node, ranks), node) for node in self._state.nodes)
        return min(starts, key=lambda it: it[0])

    @functools.cached_property
    def _costs(self) -> Costs:
        return Costs.of(self._state)

    def _free_nodes(self, ranks: int) -> list[Node]:
        return [node for node in self._state.nodes if self._state.free_slots(node) >= ranks]

    def _free_in_s(self, node: Node, ranks: int) -> float:
        state = self._state
        ends = sorted(
            (job.started_s + self._job_s(state.trials[job.trial], job.epochs, job.seed), job.ranks)
            for job in state.jobs.values()
            if job.node == node
        )
        free = state.free_slots(node)
        for end_s, freed in [(0.0, 0), *ends]:
            if (free := free + freed) >= ranks:
                return max(0.0, end_s - state.elapsed_s)
        return math.inf

    def _request_s(self, request: JobRequest) -> float:
        trial = self._state.trials[request.trial]
        epochs = trial.epochs_to_train(request.kind, request.last_epoch or self._state.epochs)
        return self._job_s(trial, epochs, request.seed)

    def _job_s(self, trial: Trial, epochs: int, seed: int | None) -> float:
        if seed is None:
            return self._costs.job_s(trial, epochs)
        return self._costs.at(self._state.fidelity_of(seed)).retraining_s(trial)
