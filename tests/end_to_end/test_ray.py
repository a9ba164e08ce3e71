"""Jobs on the real Ray, on loopback."""

import itertools
import math
import os
import signal
import socket
import sys
import time
from pathlib import Path

import pytest

from accel_pipelines import pipeline, translate_file
from accel_pipelines.cli.exit_codes import ExitCode
from accel_pipelines.cli.main import main
from accel_pipelines.jobs.ray import executor as ray_executor
from accel_pipelines.jobs.ray.executor import RayExecutor
from accel_pipelines.jobs.ray.session import ray_session
from accel_pipelines.jobs.workers.pool import WorkerPool
from accel_pipelines.translate.batching import executors
from tests import clusters, tiny

pytestmark = pytest.mark.version_independent


@pytest.fixture
def cluster():
    with clusters.two_nodes() as cluster:
        yield cluster


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    texts = zip(tiny.sentences(2500), itertools.cycle(["", "", " {a} far"]))
    Path("in.txt").write_text("".join(f"{text}{more}\n" for text, more in texts))
    return "in.txt"


def written(name):
    return [Path(each).read_bytes() for each in (name, f"{name}.flags.jsonl")]


def with_events(monkeypatch, *events):
    """Each is called with the executor until it returns true. Batches are short meanwhile."""
    run, left = RayExecutor.run, list(events)

    def eventful(executor, take):
        done = run(executor, lambda _: take(300 if left else 30_000))
        if left and done and done[0] and left[0](executor):
            del left[0]
        return done

    monkeypatch.setattr(RayExecutor, "run", eventful)
    return left


def wait_until(condition):
    end = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.2)
    return True


def test_deaths_and_a_stop_on_two_nodes_lose_nothing(cluster, source, folder_of, monkeypatch):
    pipe, nodes = pipeline("translation", folder_of("marian")), set()
    translate_file(pipe, source, "alone.txt")

    def both_work(executor):
        executor._ray.wait(list(executor._busy), num_returns=len(executor._busy))
        nodes.add(executor._idle[-1].node)
        return len(nodes) == 2

    def kill_a_worker(executor):
        process = executor._idle[-1].actor.__ray_call__.remote(lambda _: os.getpid())
        os.kill(executor._ray.get(process), signal.SIGKILL)
        return True

    def remove_a_node(executor):
        if not any(worker.deaths for worker in executor._workers):
            return False
        cluster.remove_node(next(iter(cluster.worker_nodes)), allow_graceful=False)
        return wait_until(lambda: len(executor._nodes.alive()) == 1)

    def stop(executor):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        with_events(patch, both_work, kill_a_worker, remove_a_node, stop)
        with pytest.warns(UserWarning, match="worker died"), pytest.raises(KeyboardInterrupt):
            translate_file(pipe, source, "ray.txt", ray=cluster.address)
    assert translate_file(pipe, source, "ray.txt", ray=cluster.address).resumed_rows > 0
    assert written("ray.txt") == written("alone.txt")


def test_a_job_starts_from_no_node_grows_and_loses_one(
    source, folder_of, tmp_path, monkeypatch, capsys
):
    pipe, workers, printed = pipeline("translation", folder_of("marian")), [], []
    translate_file(pipe, source, "alone.txt")
    adjust = WorkerPool.adjust
    monkeypatch.setattr(
        WorkerPool, "adjust", lambda x, *a: adjust(x, *a) or workers.extend(x.ready)
    )

    def a_short_job_keeps_its_node(executor):
        assert len(clusters.raylets(cluster)) == 1 and not executor._nodes._demand
        monkeypatch.setattr(ray_executor, "_SECONDS_WORTH_A_NODE", -1)
        return True

    def a_long_one_gets_another(executor):
        wait_until(lambda: executor._staff() or len(executor._workers) == 2)
        monkeypatch.setattr(ray_executor, "_SECONDS_WORTH_A_NODE", math.inf)
        return True

    def the_first_is_lost(executor):
        if workers:
            clusters.kill(min(clusters.raylets(cluster), key=lambda each: each.create_time()))
            wait_until(lambda: printed.append(capsys.readouterr()) or "marked dead" in str(printed))
        else:
            time.sleep(0.5)  # On a busy machine, the job could end before a text worker starts.
        return workers

    events = a_short_job_keeps_its_node, a_long_one_gets_another, the_first_is_lost
    left = with_events(monkeypatch, *events)
    with clusters.autoscaling(tmp_path) as cluster, pytest.warns(UserWarning) as caught:
        assert not clusters.raylets(cluster)
        translate_file(pipe, source, "ray.txt", ray=cluster.address)
    assert not left and any("worker died" in str(each.message) for each in caught)
    assert written("ray.txt") == written("alone.txt")
    assert not any(each.out for each in printed)  # It may hold the translation.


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


@pytest.mark.parametrize("given", [True, "local", "auto"])
def test_every_way_to_a_new_ray_is_on_loopback(given, monkeypatch):
    """Ray is not started, since a fault here would have it reach beyond this machine."""
    import ray
    from ray._private import node, ray_constants

    def init(address, **options):
        has_no_server = node.Node.start_api_server is not starts_a_server
        started.append((address, options.get("include_dashboard"), has_no_server))
        assert os.environ["RAY_USAGE_STATS_ENABLED"] == "0" and not ray_constants.ENABLE_RAY_CLUSTER
        signal.signal(signal.SIGTERM, print)

    started, starts_a_server = [], node.Node.start_api_server
    before = signal.getsignal(signal.SIGTERM)
    monkeypatch.setenv("RAY_ADDRESS", "local")
    monkeypatch.setattr(ray, "init", init)
    monkeypatch.setattr(ray, "shutdown", lambda: None)
    with ray_session(given):
        assert signal.getsignal(signal.SIGTERM) is not print
    assert started == [("local", False, True)] and signal.getsignal(signal.SIGTERM) == before


@pytest.mark.parametrize(
    ("form", "cause"),
    [("{}", "No Ray answers"), ("ray://{}", "No Ray answers"), ("http://{}", "HOST:PORT")],
)
def test_a_wrong_address_is_named_at_once(form, cause, source, fake, monkeypatch):
    monkeypatch.setattr("ray.init", None)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = form.format(f"127.0.0.1:{deaf.getsockname()[1]}")
        with pytest.raises(ValueError, match=f"{cause}.* {address}"):
            translate_file(fake, source, "out.txt", ray=address)


def test_a_local_ray(source, folder_of, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))  # Ray keeps a token there.
    command = ["translate", source, "--model", folder_of("marian"), "--limit=200", "-o"]
    code = main([*command, "alone.txt"])
    assert main([*command, "ray.txt", "--ray"]) == code in (ExitCode.DONE, ExitCode.MOSTLY_BROKEN)
    assert written("ray.txt") == written("alone.txt")


def test_languages_the_memory_and_the_review_on_ray(cluster, folder_of, tmp_path, monkeypatch):
    """Through Ray's client. French comes so late that the workers already have their models."""
    sent, load = [], RayExecutor._load

    def noting(executor, worker):
        reference = load(executor, worker)
        sent.append((worker.pairs, worker.pieces))
        return reference

    monkeypatch.setattr(RayExecutor, "_load", noting)
    monkeypatch.setattr(executors, "_FIRST_CHARACTERS", 300)
    monkeypatch.chdir(tmp_path)
    pipe = pipeline("translation", folder_of("m2m100"), src_lang="en", tgt_lang="de")
    lines = [f"We saw the {text} there." for text in tiny.sentences(150, longest=3)]
    Path("in.txt").write_text("\n".join([*lines, "Le colis est arrivé en retard."]))
    for name, ray in ("alone", False), ("ray", cluster.client_address):
        options = {"memory": f"{name}.tm", "review": f"{name}.csv", "update": True, "ray": ray}
        report = translate_file(
            pipe, "in.txt", name + ".{lang}.txt", src_lang="auto", tgt_lang="de,en", **options
        )
        assert report.languages["fr"] == 2
    for suffix in ".de.txt", ".en.txt", ".csv":
        assert Path(f"ray{suffix}").read_bytes() == Path(f"alone{suffix}").read_bytes()
    pairs, pieces = map(set, zip(*sent, strict=True))
    assert len(pairs) > 1 and len(pieces) == 1
