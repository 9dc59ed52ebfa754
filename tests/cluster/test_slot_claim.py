from contextlib import ExitStack

from sweeper.cluster.slot_claim import claim_cores
from sweeper.state.hardware import Gpu, Node

FIRST, SECOND, NEWLY_FREE = (
    Gpu(visible_as=name, uuid=name, name="V100", memory_bytes=1, near_cores=near)
    for name, near in (("0", (0, 1)), ("1", (2, 3)), ("2", (2, 3)))
)
NODE = Node(cpu_name="cpu", gpus=(FIRST, SECOND), slots=((0, 1), (2, 3)))


def test_each_rank_gets_the_cores_of_the_gpu_that_ray_gave_it(tmp_path):
    for gpus, cores in [
        ((SECOND,), (2, 3)),
        ((SECOND, FIRST), (2, 3, 0, 1)),
        ((NEWLY_FREE, SECOND), (0, 1, 2, 3)),
    ]:
        with ExitStack() as held:
            assert claim_cores(NODE, gpus, tmp_path, held) == cores


def test_a_gpu_without_a_slot_takes_the_nearest_and_shares_it_with_no_job(tmp_path):
    with ExitStack() as held:
        assert claim_cores(NODE, (NEWLY_FREE,), tmp_path, held) == (2, 3)
        assert claim_cores(NODE, (SECOND,), tmp_path, held) == (0, 1)
