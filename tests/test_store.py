import hashlib
import http.server
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from livemesh.engines import store as store_module
from livemesh.engines.backends.interface import Graph
from livemesh.engines.backends.openvino_backend import OpenVinoBackend
from livemesh.engines.catalog import HUMANFOV, Download
from livemesh.engines.store import ModelStore
from livemesh.stream import LivemeshError

CONTENT = b"weights" * 1000
FILE = Download("sample==1.0", "sample/net.bin", hashlib.sha256(CONTENT).hexdigest(), "Apache-2.0", "testing")


@pytest.fixture
def wheel(tmp_path, monkeypatch):
    """The only wheel that pip can see."""
    path = tmp_path / "index" / "sample-1.0-py3-none-any.whl"
    path.parent.mkdir()
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(FILE.member, CONTENT)
        archive.writestr("sample-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: sample\nVersion: 1.0\n")
        archive.writestr("sample-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(path.parent))
    return path


@pytest.fixture
def store(tmp_path):
    return ModelStore.at(tmp_path / "models")


def test_a_file_is_fetched_once_and_then_needs_no_network(store, wheel):
    assert store.path(FILE).read_bytes() == CONTENT
    wheel.unlink()
    assert store.path(FILE).read_bytes() == CONTENT


def test_a_damaged_file_is_fetched_again(store, wheel):
    store.path(FILE).write_bytes(CONTENT[:10])
    assert store.path(FILE).read_bytes() == CONTENT


def test_a_wrong_hash_keeps_nothing(store, wheel):
    with pytest.raises(LivemeshError, match="wrong hash"):
        store.path(replace(FILE, sha256="0" * 64))
    assert {path.name for path in store.folder.iterdir()} <= {".lock"}


def test_being_offline_is_explained(store, wheel):
    wheel.unlink()
    with pytest.raises(LivemeshError, match=r"net\.bin is not in .* could not be fetched"):
        store.path(FILE)


def test_without_node_a_file_of_npms_comes_from_its_publisher(store, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        file = replace(FILE, requirement="@sample/net@1.0", url=f"http://127.0.0.1:{server.server_port}/net.bin")
        for content, cause in (None, "could not be fetched .*not found"), (b"other weights", "wrong hash"):
            if content:
                (tmp_path / "net.bin").write_bytes(content)
            with pytest.raises(LivemeshError, match=cause):
                store.path(file)
        (tmp_path / "net.bin").write_bytes(CONTENT)
        assert store.path(file).read_bytes() == CONTENT
        server.shutdown()


def test_runs_that_start_together_share_one_download(store, wheel, monkeypatch):
    downloads, download = [], store_module.download_wheel
    monkeypatch.setattr(store_module, "download_wheel", lambda *args: downloads.append(args) or download(*args))
    with ThreadPoolExecutor(4) as pool:
        contents = list(pool.map(lambda _: ModelStore(store.folder).path(FILE).read_bytes(), range(4)))
    assert contents == [CONTENT] * 4
    assert len(downloads) == 1


def test_a_compiled_network_gives_the_same_from_the_cache_and_is_made_again_if_cut_short(tmp_path):
    picture = np.random.default_rng(0).integers(256, size=(1, 256, 256, 3), dtype=np.uint8)

    def answer():
        return OpenVinoBackend(tmp_path, 1).load(Graph(HUMANFOV.path, ("output",), (0, 1)))(picture)[0]

    fresh, (kept,) = answer(), tmp_path.iterdir()
    whole = kept.read_bytes()
    for length in (len(whole), len(whole) // 2, 0):
        kept.write_bytes(whole[:length])
        assert answer() == pytest.approx(fresh)
        assert kept.stat().st_size > len(whole) // 2


def test_calls_that_come_at_once_each_get_their_own_answer(tmp_path):
    network = OpenVinoBackend(tmp_path, 3).load(Graph(HUMANFOV.path, ("output",), (0, 1)))
    pictures = np.random.default_rng(0).integers(256, size=(12, 1, 256, 256, 3), dtype=np.uint8)
    alone = [network(picture)[0][0, 0] for picture in pictures]
    with ThreadPoolExecutor(4) as pool:
        assert [outputs[0][0, 0] for outputs in pool.map(network, pictures)] == alone
    assert len(set(alone)) > 1
