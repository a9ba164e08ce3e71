"""Ray clusters on loopback. Each ends only its own processes, by their ids."""

import json
import os
import socket
from contextlib import contextmanager, suppress
from unittest import mock

from accel_pipelines.jobs.ray.session import on_loopback

_HERE = {"node_ip_address": "127.0.0.1", "include_dashboard": False}


def _free_port():
    with socket.socket() as own:
        own.bind(("127.0.0.1", 0))
        return own.getsockname()[1]


@contextmanager
def _cluster():
    from ray.cluster_utils import Cluster

    with on_loopback():
        cluster = Cluster(enable_token_auth=False)
        try:
            yield cluster
        finally:
            cluster.shutdown()


@contextmanager
def two_nodes():
    """It takes Ray's clients too, at `client_address`. gRPC's fork handlers crash that server."""
    with mock.patch.dict(os.environ, GRPC_ENABLE_FORK_SUPPORT="0"), _cluster() as cluster:
        cluster.add_node(num_cpus=1, ray_client_server_port=(port := _free_port()), **_HERE)
        cluster.add_node(num_cpus=1, **_HERE)
        cluster.client_address = f"ray://127.0.0.1:{port}"
        yield cluster


@contextmanager
def autoscaling(folder):
    """A head without cores, and Ray's own autoscaler on its fake node provider.

    `AutoscalingCluster` would end every Ray on the machine.
    """
    from ray.autoscaler._private.fake_multi_node.node_provider import FAKE_HEAD_NODE_ID

    port, node = _free_port(), {"CPU": 1, "object_store_memory": 200_000_000}
    commands = "initialization", "setup", "head_setup", "worker_setup"
    config = {
        "cluster_name": "test",
        "max_workers": 2,
        "idle_timeout_minutes": 5,
        "provider": {
            "type": "fake_multinode",
            "gcs_address": f"127.0.0.1:{port}",
            "use_node_id_as_ip": True,
            "disable_node_updaters": True,
            "disable_launch_config_check": True,
        },
        "head_node_type": "ray.head.default",
        "available_node_types": {
            "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
            "worker": {"resources": node, "node_config": {}, "min_workers": 0, "max_workers": 2},
        },
        "auth": {},
        "file_mounts": {},
        "cluster_synced_files": [],
        **{f"{x}_commands": [] for x in (*commands, "head_start_ray", "worker_start_ray")},
    }
    (file := folder / "cluster.json").write_text(json.dumps(config))
    variables = {"RAY_FAKE_CLUSTER": "1", "AUTOSCALER_UPDATE_INTERVAL_S": "1"}
    quick = {"health_check_period_ms": 1000, "health_check_initial_delay_ms": 1000}
    with mock.patch.dict(os.environ, variables), _cluster() as cluster:
        cluster.add_node(
            num_cpus=0, gcs_server_port=port, autoscaling_config=str(file), no_monitor=False,
            env_vars={"RAY_OVERRIDE_NODE_ID_FOR_TESTING": FAKE_HEAD_NODE_ID}, _system_config=quick,
            **_HERE,
        )  # fmt: skip
        try:
            yield cluster
        finally:
            kill(_autoscaler(cluster))


def raylets(cluster):
    """Of the nodes that the autoscaler has started."""
    own = _autoscaler(cluster).children()
    return [each for each in own if each.name() == "raylet" and each.status() != "zombie"]


def kill(process):
    """With all that it has started."""
    import psutil

    for each in [process, *process.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            each.kill()


def _autoscaler(cluster):
    import psutil  # Ray brings it.

    return psutil.Process(cluster.head_node.all_processes["monitor"][0].process.pid)
