"""Downloading and converting, from a hub on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from zlib import crc32

import gguf
import numpy as np
import pytest

from soakd.common.errors import SoakdError
from soakd.daemon.engine import convert
from soakd.daemon.engine.fetch import choose_gguf
from soakd.daemon.engine.models import HubModel, locate
from soakd.daemon.engine.server import lacks_avx2
from tests.support.daemon import gone
from tests.support.scripted_cli import soakd

WIDTH = 32
QUERY = np.arange(WIDTH, dtype=np.float32).repeat(WIDTH).reshape(WIDTH, WIDTH)  # each row holds its number
CONFIG = {
    "model_type": "llama",
    "vocab_size": 4,
    "hidden_size": WIDTH,
    "intermediate_size": WIDTH,
    "num_hidden_layers": 1,
    "num_attention_heads": 4,
    "max_position_embeddings": 64,
    "rms_norm_eps": 1e-5,
}
TOKENIZER = {
    "pre_tokenizer": {"type": "ByteLevel"},
    "model": {"vocab": {"a": 0, "b": 1, "ab": 2}, "merges": ["a b"]},
    "added_tokens": [{"id": 3, "content": "<end>", "special": True}],
}


def repo(**config):
    """Too little of a model to run, and enough to convert."""
    tensor = {"dtype": "F32", "shape": QUERY.shape, "data_offsets": [0, QUERY.nbytes]}
    header = json.dumps({"model.layers.0.self_attn.q_proj.weight": tensor}).encode()
    return {
        "config.json": json.dumps(CONFIG | config).encode(),
        "tokenizer.json": json.dumps(TOKENIZER).encode(),
        "tokenizer_config.json": b'{"chat_template": "{{ messages }}"}',
        "model.safetensors": len(header).to_bytes(8, "little") + header + QUERY.tobytes(),
    }


class HubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        files, name = self.server.files, self.path.rpartition("/")[2]
        listing = [{"type": "file", "path": file, "size": 1, "oid": "0"} for file in files]
        content = json.dumps(listing).encode() if "/tree/" in self.path else files.get(name, b"")
        start = int(self.headers.get("range", "bytes=0-").removeprefix("bytes=").partition("-")[0])
        self.send_response(404 if not content else 206 if start else 200)
        self.send_header("content-length", str(len(content) - start))
        self.send_header("etag", str(crc32(content)))
        self.send_header("x-repo-commit", f"{crc32(repr(files).encode()):040x}")
        self.end_headers()
        return name, content[start:]

    def do_GET(self):
        name, content = self.do_HEAD()
        self.server.fetched.append(name)
        stalls = name == self.server.stalls_in
        drops = name == self.server.drops_in and self.server.fetched.count(name) == 1
        self.wfile.write(content[: len(content) // 2] if stalls or drops else content)
        if stalls:
            self.rfile.read()  # until the client is gone

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as server:
        server.files, server.fetched, server.stalls_in, server.drops_in = repo(), [], None, None
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def daemon(daemon, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    canary = {"workload": "canary", "tiers": "small", "every": "1h"}
    tier = {"api": "embedded", "model": "someone/tiny"}
    return daemon.configure(tiers={"small": tier}, schedules={"canary": canary})


MODEL = HubModel("someone/tiny", None)


def test_a_download_that_is_cut_off_leaves_no_model_and_is_taken_up_again(hub, daemon):
    hub.stalls_in = "model.safetensors"
    daemon.start().wait_until(lambda: hub.stalls_in in hub.fetched)
    (downloader,) = daemon.inspected.children()
    daemon.kill()
    assert gone([downloader])
    assert not MODEL.path.exists()

    hub.stalls_in = None
    (failure,) = daemon.start().wait_for("events", kind="engine_failed")
    assert [entry["step"] for entry in daemon.logged("model")] == ["downloading", "converting", "ready"]
    assert {path.suffix for path in MODEL.path.parent.iterdir()} == {".gguf", ".lock"}
    (tensor,) = gguf.GGUFReader(MODEL.path).tensors
    rows = gguf.quants.dequantize(tensor.data, tensor.tensor_type)[:, 0].round()
    assert (tensor.name, list(rows[:10])) == ("blk.0.attn_q.weight", [0, 4, 1, 5, 2, 6, 3, 7, 8, 12])

    # The engine refuses so little of a model: that is said once, with the file, and the run goes on.
    assert str(MODEL.path) in failure.message
    assert daemon.wait_for("tasks")[0].reason == "unreachable"
    daemon.stop()


def test_a_download_that_the_hub_drops_is_finished_with_no_restart(hub, daemon):
    hub.files, hub.drops_in = {"tiny.gguf": QUERY.tobytes()}, "tiny.gguf"
    daemon.start().wait_until(MODEL.path.exists)
    assert hub.fetched.count("tiny.gguf") == 2
    assert MODEL.path.read_bytes() == QUERY.tobytes()


def test_a_conversion_that_fails_halfway_leaves_no_model(hub, daemon):
    hub.files["model.safetensors"] = hub.files["model.safetensors"][:-100]
    ran = soakd("check")
    assert "Cannot fetch someone/tiny" in ran.out
    assert "Traceback" not in ran.out
    assert not MODEL.path.exists()

    hub.files = repo()
    (MODEL.path.with_suffix(".partial") / "converted.gguf").write_bytes(b"GGUF, half written" * 10**4)
    assert "Cannot fetch" not in soakd("check").out
    assert len(gguf.GGUFReader(MODEL.path).tensors) == 1


def test_another_architecture_is_refused_before_its_weights_are_fetched(hub, daemon):
    hub.files = repo(model_type="qwen3")
    assert "Its architecture is qwen3" in soakd("check").out
    assert "model.safetensors" not in hub.fetched


def test_a_gguf_on_the_hub_is_taken_as_it_is(hub, daemon):
    hub.files = {"tiny-f16.gguf": b"large", "tiny-Q4_K_M.gguf": b"small"}
    assert soakd("check").failure
    assert MODEL.path.read_bytes() == b"small"


def test_choosing_among_ggufs():
    files = ["m-Q8_0.gguf", "m-Q5_K_M.gguf", "mmproj-Q4_K_M.gguf", "m-Q4_K_M-00001-of-00002.gguf"]
    assert (choose_gguf(files, None), choose_gguf(files, "q5_k_m")) == ("m-Q8_0.gguf", "m-Q5_K_M.gguf")
    with pytest.raises(SoakdError, match=r"It has: m-Q5_K_M\.gguf, m-Q8_0\.gguf"):
        choose_gguf(files, "Q2")


@pytest.mark.parametrize(
    ("typed", "file"),
    {
        "owner/repo": None,
        "https://huggingface.co/owner/repo/": None,
        "hf.co/owner/repo:Q4_K_M": "Q4_K_M",
        "https://huggingface.co/owner/repo/blob/main/m.gguf": "m.gguf",
    }.items(),
)
def test_a_hub_model_as_people_paste_it(tmp_path, typed, file):
    assert locate(typed, tmp_path) == HubModel("owner/repo", file)


@pytest.mark.parametrize("typed", ["models/m.gguf", "here/old/m.gguf", "/no/such/m.gguf", "m"])
def test_a_missing_file_is_not_looked_for_on_the_hub(tmp_path, typed):
    (tmp_path / "here").mkdir()
    with pytest.raises(ValueError, match="there is no file"):
        locate(typed, tmp_path)


def test_llama3_rope_scaling_divides_only_slow_rotations():
    rope = {"rope_theta": 500_000, "factor": 32, "low_freq_factor": 1, "high_freq_factor": 4}
    divisors = convert.llama3_rope_divisors(rope | {"original_max_position_embeddings": 8192}, 64)
    assert list(divisors[:15]) == [1] * 15
    assert 1 < divisors[15] < divisors[16] < divisors[17] < 32
    assert list(divisors[18:]) == [32] * 14


def test_a_cpu_without_avx2_is_recognised(tmp_path):
    (cpuinfo := tmp_path / "cpuinfo").write_text("flags : sse4_2 avx")
    assert lacks_avx2("x86_64", cpuinfo)
    assert not lacks_avx2("aarch64", cpuinfo)
    cpuinfo.write_text("flags : avx avx2")
    assert not lacks_avx2("x86_64", cpuinfo)
