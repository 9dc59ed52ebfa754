"""A real Ray cluster of two nodes on loopback. Prints its address, and obeys lines on stdin."""

import os
import sys

from sweeper.cluster.environment import patch_ray
from sweeper.cluster.local import PRIVATE_ENVIRONMENT
from sweeper.cluster.reaper import reaper

os.environ.update(PRIVATE_ENVIRONMENT)


def serve(scratch):
    from ray.cluster_utils import Cluster

    patch_ray()
    cluster = Cluster()
    usual = {"num_cpus": 1, "object_store_memory": 80 * 2**20, "plasma_directory": scratch}
    # A dead node is noticed in seconds, and not in a minute.
    checks = {"health_check_period_ms": 1000, "health_check_initial_delay_ms": 0}
    cluster.add_node(include_dashboard=False, _system_config=checks, **usual)
    os.environ["TOY_NODE"] = "-second"
    second = cluster.add_node(**usual)
    print(cluster.address, flush=True)
    for _ in sys.stdin:
        cluster.remove_node(second, allow_graceful=False)
        print("killed", flush=True)
    cluster.shutdown()


with reaper(sys.argv[1]):
    serve(sys.argv[1])
