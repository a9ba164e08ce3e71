"""A cached model starts at once without a network. The hub here is a local server."""

import http.server
import os
import socket
import threading
from pathlib import Path

import pytest
from huggingface_hub import constants

from accel_pipelines import pipeline
from accel_pipelines.standalone import load_engine
from accel_pipelines.weights import hub
from tests import hub_layouts

CODE = """
    import sys, time
    from accel_pipelines import pipeline
    from accel_pipelines.cli.main import main

    def no_waiting(seconds):
        raise SystemExit("It retried.")

    time.sleep = no_waiting
    open("in.txt", "w").write("far blue horse\\n")
    command = "translate in.txt -o out.txt --model tiny/opus --beams 1 --quiet".split()
    assert main(command + sys.argv[1:]) == 0
    if not sys.argv[1:]:
        assert pipeline(model="tiny/opus").model.config.model_type == "marian"
        assert pipeline("text-classification", "tiny/bert")("far")
"""


class Failing(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        self.send_error(self.server.status_of(self.path))

    do_HEAD = do_GET


@pytest.fixture
def server():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Failing) as server:
        server.asked, server.status_of = [], lambda _: 503
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def run(folder_of, head_of, run_python, tmp_path):
    opus_mt = hub_layouts.opus_mt(Path(folder_of("marian")), tmp_path / "opus", "deu")
    hub_layouts.in_cache(opus_mt, tmp_path / "hub", "tiny/opus")
    hub_layouts.in_cache(head_of("text-classification", "bert"), tmp_path / "hub", "tiny/bert")

    def run(port, *options):
        own = {"HF_HUB_CACHE": str(tmp_path / "hub"), "HF_ENDPOINT": f"http://127.0.0.1:{port}"}
        run_python(CODE, *options, env=os.environ | own | {"no_proxy": "127.0.0.1"})
        assert (tmp_path / "out.txt").read_text().strip()

    return run


@pytest.mark.parametrize("way", ["refuses", "is silent"])
def test_a_hub_out_of_reach(way, run):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        if way == "is silent":
            held.listen()
        run(held.getsockname()[1])


def test_a_failing_hub_is_asked_for_no_file(run, server):
    run(server.server_port)
    assert set(server.asked) == {"/"}


@pytest.mark.parametrize("of_pages", [200, 429])
def test_a_hub_that_limits_the_rate_is_done_without(of_pages, server, tmp_path, monkeypatch):
    server.status_of = lambda path: of_pages if path == "/" else 429
    address = f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(constants, "ENDPOINT", address)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(hub, "local_folder", lambda *_: tmp_path)
    assert hub.from_cache_if_offline(lambda: constants.HF_HUB_OFFLINE, ["tiny/opus"], {})
    assert server.asked == ["/", "/tiny/opus/resolve/main/config.json"][: 1 + (of_pages == 200)]


class Serving(Failing):
    """Each file is an empty JSON object, at the server's `commit`."""

    def do_HEAD(self):
        self.server.asked.append(self.path)
        self.send_response(self.server.status_of(self.path))
        for header in ("X-Repo-Commit", self.server.commit), ("ETag", '"e"'), ("Content-Length", 2):
            self.send_header(*header)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(b"{}")


def test_a_warm_start_asks_the_hub_for_its_revision(server, folder_of, run_python, tmp_path):
    code = """
        import sys
        from accel_pipelines.standalone import load_engine
        loaded = load_engine("tiny/opus", "int8", warm_only=True)
        print(loaded is not None, "transformers" in sys.modules)
    """
    commit = hub_layouts.in_cache(folder_of("marian"), tmp_path, "tiny/opus").name
    assert load_engine("tiny/opus", "int8", hub={"cache_dir": tmp_path, "local_files_only": True})
    address = f"http://127.0.0.1:{server.server_port}"
    own = {"HF_HUB_CACHE": str(tmp_path), "HF_ENDPOINT": address, "no_proxy": "127.0.0.1"}
    server.RequestHandlerClass = Serving
    for offline, status, server.commit, is_warm in [
        ("1", 200, "d1" * 20, True),
        ("0", 429, "d1" * 20, True),
        ("0", 200, commit, True),
        ("0", 200, "d1" * 20, False),
    ]:
        server.asked, server.status_of = [], lambda _, status=status: status
        said = run_python(code, env=os.environ | own | {"HF_HUB_OFFLINE": offline})
        assert said.strip() == f"{is_warm} False"
        assert bool(server.asked) == (offline == "0")
        assert status == 200 or server.asked == ["/"]


def test_offline_asks_nothing(run, server):
    run(server.server_port, "--offline")
    assert not server.asked


def test_offline_a_missing_model_is_not_blamed_on_the_connection():
    message = "^tiny/absent is not in Hugging Face's cache"
    with hub.offline(), pytest.raises(OSError, match=message):
        pipeline("translation_en_to_de", "tiny/absent")
    with hub.offline(), pytest.raises(OSError, match=message):
        load_engine("tiny/absent")


@pytest.mark.parametrize("task", ["translation", "text-classification"])
def test_a_slow_hub_is_still_asked_for_a_missing_file(
    task, folder_of, head_of, tmp_path, monkeypatch
):
    source = folder_of("marian") if task == "translation" else head_of(task, "bert")
    snapshot = hub_layouts.in_cache(source, tmp_path, "tiny/half")
    (snapshot / "model.safetensors").unlink()
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(hub, "_answers", lambda *_: False)

    def load():
        is_offline = constants.HF_HUB_OFFLINE
        return (
            pipeline(task, "tiny/half", model_kwargs={"cache_dir": tmp_path})
            if is_offline
            else "online"
        )

    assert hub.from_cache_if_offline(load, ["tiny/half"], {}) == "online"


@pytest.mark.parametrize("name", ["./nowhere", "../no/where", "/no/such/model"])
def test_a_path_that_does_not_exist_is_not_taken_for_a_hub_id(name):
    with pytest.raises(FileNotFoundError, match=f"The model {name} does not exist"):
        pipeline("translation_en_to_de", name)
