"""Jobs on the real Ray, on loopback."""

import itertools
import os
import signal
import sys
from pathlib import Path

import pytest

from accel_pipelines import pipeline, translate_file
from accel_pipelines.cli.main import MOSTLY_BROKEN, main
from accel_pipelines.jobs.ray import workers as ray_workers
from accel_pipelines.jobs.ray.session import on_loopback, ray_session
from accel_pipelines.translate.batching import executors
from tests import tiny

pytestmark = pytest.mark.version_independent


@pytest.fixture
def cluster():
    from ray.cluster_utils import Cluster

    with on_loopback():
        cluster = Cluster(enable_token_auth=False)
        try:
            for _ in range(2):
                cluster.add_node(num_cpus=1, node_ip_address="127.0.0.1", include_dashboard=False)
            yield cluster
        finally:
            cluster.shutdown()


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    texts = zip(tiny.sentences(2500), itertools.cycle(["", "", " {a} far"]))
    Path("in.txt").write_text("".join(f"{text}{more}\n" for text, more in texts))
    return "in.txt"


def written(name):
    return [Path(each).read_bytes() for each in (name, f"{name}.flags.jsonl")]


def test_deaths_and_a_stop_on_two_nodes_lose_nothing(cluster, source, folder_of, monkeypatch):
    pipe = pipeline("translation", folder_of("marian"))
    translate_file(pipe, source, "alone.txt")
    run, calls, nodes = ray_workers.RayExecutor.run, itertools.count(1), set()

    def eventful(pool, take):
        """Batches are short, and the job goes on only once both workers have loaded."""
        call = next(calls)
        pool._staff_new_nodes()
        if call < 3:
            pool._ray.wait(list(pool._busy), num_returns=len(pool._busy))
        done = run(pool, take)
        nodes.update(worker.node for worker in pool._busy.values() if worker.batch)
        if call == 5:
            actor = pool._idle[-1].actor  # The next batch goes to it.
            process = pool._ray.get(actor.__ray_call__.remote(lambda _: os.getpid()))
            os.kill(process, signal.SIGKILL)
        if call == 10:
            cluster.remove_node(next(iter(cluster.worker_nodes)), allow_graceful=False)
        if call == 15:
            raise KeyboardInterrupt
        return done

    monkeypatch.setattr(executors, "_MOST_CHARACTERS", 3000)
    monkeypatch.setattr(ray_workers.RayExecutor, "run", eventful)
    with pytest.warns(UserWarning, match="worker died"), pytest.raises(KeyboardInterrupt):
        translate_file(pipe, source, "ray.txt", ray=cluster.address)
    assert len(nodes) == 2
    assert translate_file(pipe, source, "ray.txt", ray=cluster.address).resumed_rows > 0
    assert written("ray.txt") == written("alone.txt")


@pytest.mark.parametrize("gone", ["names", "modules"])
def test_a_ray_without_the_internals_that_we_set(gone, monkeypatch):
    """Ray is not started, since without them it would reach beyond this machine."""
    import ray

    started = []
    monkeypatch.setattr(ray, "init", lambda *_, **__: started.append(dict(os.environ)))
    if gone == "names":
        monkeypatch.delattr("ray._private.node.Node.start_api_server")
        monkeypatch.delattr("ray._private.ray_constants.ENABLE_RAY_CLUSTER")
    else:
        for module in "node", "ray_constants":
            monkeypatch.delattr(f"ray._private.{module}")
            monkeypatch.setitem(sys.modules, f"ray._private.{module}", None)
    monkeypatch.setattr(ray, "shutdown", lambda: None)
    with pytest.warns(UserWarning, match="This version of Ray has no") as caught, ray_session(None):
        assert started[0]["RAY_USAGE_STATS_ENABLED"] == "0"
    assert len(caught) == 2


def test_a_local_ray(source, folder_of, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))  # Ray keeps a token there.
    command = ["translate", source, "--model", folder_of("marian"), "--limit=200", "-o"]
    assert main([*command, "alone.txt"]) == main([*command, "ray.txt", "--ray"]) == MOSTLY_BROKEN
    assert written("ray.txt") == written("alone.txt")


def test_languages_the_memory_and_the_review_on_ray(cluster, folder_of, tmp_path, monkeypatch):
    """French comes so late that the workers already have their models."""
    monkeypatch.chdir(tmp_path)
    pipe = pipeline("translation", folder_of("m2m100"), src_lang="en", tgt_lang="de")
    lines = [f"We saw the {text} there." for text in tiny.sentences(150, longest=3)]
    Path("in.txt").write_text("\n".join([*lines, "Le colis est arrivé en retard."]))
    for name, ray in ("alone", False), ("ray", cluster.address):
        options = {"memory": f"{name}.tm", "review": f"{name}.csv", "update": True, "ray": ray}
        report = translate_file(
            pipe, "in.txt", name + ".{lang}.txt", src_lang="auto", tgt_lang="de,en", **options
        )
        assert report.languages["fr"] == 2
    for suffix in ".de.txt", ".en.txt", ".csv":
        assert Path(f"ray{suffix}").read_bytes() == Path(f"alone{suffix}").read_bytes()
