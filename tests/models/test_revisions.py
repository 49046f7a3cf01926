"""Revisions, through the real hub client and a small hub on this computer."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from huggingface_hub import constants
from transformers import AutoModelForCausalLM

import varilens as vl
from tests import tiny
from tests.support import run
from varilens.models.internals import states_key

NAME = "some/model"
EARLY, LATE, RETAGGED = "a" * 40, "b" * 40, "c" * 40
REFS = {"step1": EARLY, "main": LATE, "copy": RETAGGED}


@pytest.fixture
def hub(tmp_path, monkeypatch):
    for commit, seed in {EARLY: 0, LATE: 1, RETAGGED: 1}.items():
        tiny.write(tmp_path / commit, *tiny.gpt2(seed))

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            *_, asked, file = self.path.split("/")
            commit = REFS.get(asked, asked)
            path = tmp_path / commit / file
            body = path.read_bytes() if path.is_file() else b""
            if (tmp_path / f"busy-{file}").exists():
                self.send_error(429)
                return b""
            self.send_response(200 if body else 404)
            if commit not in REFS.values():
                self.send_header("X-Error-Code", "RevisionNotFound")
            else:
                self.send_header("X-Repo-Commit", commit)
                if not body:
                    self.send_header("X-Error-Code", "EntryNotFound")
            self.send_header("ETag", hashlib.sha256(body).hexdigest())
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        files = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", files)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield tmp_path
        server.shutdown()


def test_a_revision_gives_its_own_weights_and_cache(hub):
    early, late, same = (vl.load_model(NAME, revision=one) for one in ("step1", None, "copy"))
    assert (early.revision, late.revision) == (EARLY, LATE)
    assert early.fingerprint == vl.load_model(hub / EARLY).fingerprint != late.fingerprint
    assert same.fingerprint == late.fingerprint
    assert states_key(same) != states_key(late)


@pytest.mark.parametrize(
    "command",
    [
        "table --factors 3",
        "layer --layer 1 --tokens 200 --factors 3",
        "concept --layers 1 --tokens 200 --factors 3 --shuffles 20",
        "steer --examples tense --layer 1 --max-new-tokens 2",
    ],
)
def test_every_command_records_the_commit(hub, command):
    result = run(*command.split(), NAME, "--revision", "step1", "--out", hub / "out")
    assert result.exit_code == 0, result.output
    assert json.loads((hub / "out/summary.json").read_text())["provenance"]["revision"] == EARLY


def test_offline_a_cached_revision_is_enough(hub, monkeypatch):
    online = vl.load_model(NAME, revision="step1")
    vl.load_model(NAME)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    for asked in ("step1", EARLY):
        assert vl.load_model(NAME, revision=asked).fingerprint == online.fingerprint
    with pytest.raises(vl.InputError, match=r"revision 'copy' of some/model has no .* cache"):
        vl.load_model(NAME, revision="copy")


def test_a_revision_that_cannot_apply_is_refused(hub):
    model = vl.load_model(NAME, revision="step1")
    for asked in ("step1", EARLY, EARLY[:7]):
        assert vl.study_table(model, factors=3, revision=asked).provenance["revision"] == EARLY
    for source, asked, cause in [
        (NAME, "step2", "has no revision 'step2'"),
        (NAME, "", "must name a branch"),
        (NAME, 1000, "must name a branch"),
        (hub / EARLY, "step1", "is a folder"),
        (model, "main", f"loaded at commit {EARLY}, not at 'main'"),
        (vl.load_model(hub / EARLY), "main", "loaded without a revision"),
        (np.eye(3), "main", "not to an array"),
    ]:
        with pytest.raises(vl.InputError, match=cause):
            vl.study_table(source, factors=3, revision=asked)
    with pytest.raises(vl.InputError, match="loaded already"):
        vl.study_layer(model, 1, device="cpu")


def test_a_busy_hub_is_not_an_absent_file(hub, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    (hub / "busy-generation_config.json").touch()
    with pytest.raises(vl.InputError, match=r"answered 429 when asked for generation_config"):
        vl.load_model(NAME)


def test_a_borrowed_model_knows_its_revision(hub):
    for commit in (EARLY, LATE):
        vl.load_model(NAME, revision=commit)
    for commit in (EARLY, LATE):
        stock = AutoModelForCausalLM.from_pretrained(hub / commit)
        stock.name_or_path = NAME
        assert vl.from_torch(stock).revision == commit
