"""Model downloads, from a loopback server that emulates the Hugging Face hub."""

import hashlib
import http.server
import os
import pty
import subprocess
import threading
import time

import pytest

from tests.support import models
from tests.support.programs import SANITIZED

COMMIT = "c" * 40


class HubRequestHandler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        hub, name = self.server.hub, self.path.split("/")[-1]
        hub.requests.append((self.server is hub.storage_server, self.path, self.headers["Authorization"]))
        content = (hub.directory / name).read_bytes()
        if self.server is hub.storage_server:
            self.respond(200, hub.corrupt(content), {"ETag": f'"{"e" * 64}"', "Content-Length": len(content)})
        elif not self.path.startswith("/owner/model/resolve/"):
            self.respond(404, b"", {})
        elif name.endswith(".json"):
            self.respond(200, content, {"X-Repo-Commit": COMMIT, "ETag": f'"{"a" * 40}"'})
        else:
            location = f"http://127.0.0.1:{hub.storage_server.server_port}/{name}"
            self.respond(
                302,
                b"",
                {
                    "X-Repo-Commit": COMMIT,
                    "X-Linked-ETag": f'"{hashlib.sha256(content).hexdigest()}"',
                    "Location": location,
                },
            )

    do_HEAD = do_GET

    def respond(self, status, content, headers):
        self.send_response(status)
        for key, value in {"Content-Length": len(content), **headers}.items():
            self.send_header(key, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content[:1000])
            time.sleep(self.server.hub.pause_s)
            self.wfile.write(content[1000:])

    def log_message(self, *_arguments):
        pass


class MockHub:
    """An API server, and a storage server to which it redirects weight downloads. `corrupt` modifies the latter."""

    def __init__(self, tmp_path):
        self.directory = models.write_model(tmp_path / "published", models.build_small_vit_config())
        self.requests, self.corrupt, self.home = [], lambda content: content, tmp_path / "home"
        self.pause_s = 0
        self.api_server, self.storage_server = (
            http.server.HTTPServer(("127.0.0.1", 0), HubRequestHandler) for _ in range(2)
        )
        for server in (self.api_server, self.storage_server):
            server.hub = self
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        unset = dict.fromkeys(
            ["HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_TOKEN", "HF_TOKEN_PATH", "HF_HUB_OFFLINE"], ""
        )
        self.programs = SANITIZED.with_env(
            HF_ENDPOINT=f"http://127.0.0.1:{self.api_server.server_port}", HF_HOME=self.home, no_proxy="*", **unset
        )


@pytest.fixture
def hub(tmp_path):
    mock_hub = MockHub(tmp_path)
    yield mock_hub
    for server in (mock_hub.api_server, mock_hub.storage_server):
        server.shutdown()
        server.server_close()


def build_infer_command(model="owner/model"):
    return "beamrig-dut", "infer", "--model", model, "--random-inputs", 1


def test_download_is_cached_in_huggingface_hub_layout(hub):
    expected = SANITIZED.check_output(*build_infer_command(hub.directory))
    assert hub.programs.check_output(*build_infer_command()) == expected
    cached = hub.home / "hub/models--owner--model"
    assert (cached / "refs/main").read_text() == COMMIT
    assert sorted(os.listdir(cached / "snapshots" / COMMIT)) == ["config.json", "model.safetensors"]
    hub.requests.clear()
    assert (
        hub.programs.check_output(*build_infer_command())
        == hub.programs.check_output(*build_infer_command(f"owner/model@{COMMIT}"))
        == expected
    )
    assert hub.requests == []


def test_token_is_sent_to_hub_but_not_to_redirect_target(hub):
    hub.home.mkdir()
    (hub.home / "token").write_text("hf_secret\n")
    hub.programs.check_output(*build_infer_command())
    assert {(is_storage_request, token) for is_storage_request, _, token in hub.requests} == {
        (False, "Bearer hf_secret"),
        (True, None),
    }


@pytest.mark.parametrize(
    "corrupt, message", [(lambda content: content[:-9], "9 bytes"), (lambda content: content[::-1], "SHA-256")]
)
def test_corrupt_download_is_rejected_and_not_cached(hub, corrupt, message):
    hub.corrupt = corrupt
    assert message in hub.programs.run_expecting_error(*build_infer_command())
    assert not list(hub.home.rglob("model.safetensors*"))
    hub.corrupt = lambda content: content
    hub.programs.check_output(*build_infer_command())


def test_offline_mode_and_invalid_model_names_are_rejected(hub):
    assert "HF_HUB_OFFLINE" in hub.programs.with_env(HF_HUB_OFFLINE="1").run_expecting_error(*build_infer_command())
    assert "neither a directory nor" in hub.programs.run_expecting_error(*build_infer_command("owner/../model"))
    assert hub.requests == []
    assert "HTTP 404" in hub.programs.run_expecting_error(*build_infer_command("owner/other"))


def test_download_shows_progress_bar_on_terminal(hub):
    hub.pause_s = 0.2
    master_fd, slave_fd = pty.openpty()
    assert hub.programs.start(*build_infer_command(), stdout=subprocess.DEVNULL, stderr=slave_fd).wait(30) == 0
    assert b"model.safetensors [" in os.read(master_fd, 65536)
    os.close(master_fd)
    os.close(slave_fd)
