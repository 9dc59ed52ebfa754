"""Where and when a job of some number of ranks can run.

A wide job is held until its slots are free. Meanwhile narrower ones may use them, but only if they
are expected to end before it could have started. So it never starves, and few slots stand idle.
"""

import functools
import math

from sweeper.search.costs import Costs
from sweeper.search.job_request import JobRequest
from sweeper.state.hardware import Node
from sweeper.state.sweep import SweepState
from sweeper.state.trial import Trial


class Placement:
    def __init__(self, state: SweepState, held_ranks: int | None = None) -> None:
        self._state, self._held_ranks = state, held_ranks
        self.wait_s = functools.cache(self._wait_s)
        self.longest_s = functools.cache(self._longest_s)

    def node_for(self, order: JobRequest) -> Node | None:
        """None if it cannot start now."""
        state, trial = self._state, self._state.trials[order.trial]
        nodes = self._free_nodes(trial.ranks)
        if self._held_ranks and self._order_s(order) > self._kept[0]:
            nodes = [node for node in nodes if node != self._kept[1]]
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
        if not self._held_ranks or any(it != self._kept[1] for it in self._free_nodes(ranks)):
            return math.inf
        return self._kept[0]

    @functools.cached_property
    def _kept(self) -> tuple[float, Node]:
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

    def _order_s(self, order: JobRequest) -> float:
        trial = self._state.trials[order.trial]
        epochs = trial.epochs_to_train(order.kind, order.last_epoch or self._state.epochs)
        return self._job_s(trial, epochs, order.seed)

    def _job_s(self, trial: Trial, epochs: int, seed: int | None) -> float:
        if seed is None:
            return self._costs.job_s(trial, epochs)
        costs = self._costs.at(self._state.fidelity_of(seed))
        return costs.retraining_s(costs.paid_epoch_s(trial))
