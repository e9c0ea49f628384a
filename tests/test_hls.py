"""HLS over HTTPS, from servers on loopback."""

import base64
import http.server
import re
import threading
from contextlib import ExitStack, closing

import av
import numpy as np
import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from livemesh.stream import LivemeshError
from livemesh.stream.sources.live_inputs import open_live
from livemesh.viewers.web.access import _self_signed

from .live import secured

LEVELS = 40, 120, 200
"""The grey of each segment, which is two frames long."""
LOGIN = "Basic " + base64.b64encode(b"viewer:p@[s]s").decode()


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers["Authorization"]))
        file = self.server.folder / self.path.rpartition("/")[2]
        status, headers, content = 404, {}, b""
        if self.headers["Authorization"] != LOGIN:
            status, headers = 401, {"WWW-Authenticate": 'Basic realm="door"'}
        elif self.path == "/moved":
            status, headers = 302, {"Location": "/door/live.m3u8"}
        elif self.path.startswith("/door/") and file.exists():
            status, content = 200, file.read_bytes()
            if part := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or ""):
                status, content = 206, content[int(part[1]) : int(part[2]) + 1]
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@pytest.fixture
def serve(tmp_path):
    """Starts a host with a certificate of its own, unless it is given another's."""

    def start(certificate=None):
        server = servers.enter_context(http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        server.certificate = certificate or _self_signed(tmp_path / f"{server.server_port}.pem")
        server.socket = secured(server.socket, server.certificate)
        server.folder, server.requests, server.host = tmp_path, [], f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        servers.callback(server.shutdown)
        return server

    with ExitStack() as servers:
        yield start


def write_hls(folder, **options):
    path = folder / "live.m3u8"
    with av.open(str(path), "w", options={"hls_time": "0.05", "hls_list_size": "0", **options}) as playlist:
        stream = playlist.add_stream("h264", 30, width=64, height=48, options={"g": "2", "tune": "zerolatency"})
        for level in np.repeat(LEVELS, 2):
            playlist.mux(stream.encode(av.VideoFrame.from_ndarray(np.full((48, 64, 3), level, np.uint8), "rgb24")))
        playlist.mux(stream.encode())
    path.write_text(re.sub(r"TARGETDURATION:\d+", "TARGETDURATION:1", path.read_text()))
    return path


def rewrite(playlist, old, new):
    assert old in playlist.read_text()
    playlist.write_text(playlist.read_text().replace(old, new, 1))


def source_at(server, path="door/live.m3u8"):
    return open_live(f"https://viewer:p%40[s]s@{server.host}/{path}", certificate=server.certificate)


def played(server, path="door/live.m3u8"):
    """How many frames there were, and the grey of the last."""
    last = list(source_at(server, path).frames())[-1]
    return last.number + 1, round(last.image.mean() / 40) * 40


@pytest.mark.parametrize("options", [{}, {"hls_segment_type": "fmp4"}, {"hls_flags": "single_file"}], ids=str)
def test_segments_of_each_kind_are_played(serve, tmp_path, options):
    write_hls(tmp_path, **options)
    assert played(serve()) == (6, 200)


def test_a_playlist_that_has_moved_is_played(serve, tmp_path):
    write_hls(tmp_path, hls_segment_type="fmp4")
    (tmp_path / "all.m3u8").write_text("#EXTM3U\r\n#EXT-X-STREAM-INF:BANDWIDTH=1\r\n/moved\r\n")
    assert played(serve(), "door/all.m3u8") == (6, 200)


def test_encrypted_segments_are_played(serve, tmp_path):
    rewrite(write_hls(tmp_path), "#EXTINF", '#EXT-X-KEY:METHOD=AES-128,URI="key.bin"\n#EXTINF')
    (tmp_path / "key.bin").write_bytes(key := bytes(range(16)))
    for number, segment in enumerate(sorted(tmp_path.glob("*.ts"))):
        padding = 16 - segment.stat().st_size % 16
        encryptor = Cipher(algorithms.AES(key), modes.CBC(number.to_bytes(16))).encryptor()
        segment.write_bytes(encryptor.update(segment.read_bytes() + bytes([padding] * padding)))
    assert played(serve()) == (6, 200)


def test_a_removed_segment_is_passed_over(serve, tmp_path):
    write_hls(tmp_path)
    (tmp_path / "live1.ts").unlink()
    assert played(serve()) == (4, 200)


def test_a_live_playlist_is_fetched_again(serve, tmp_path):
    playlist, server = write_hls(tmp_path), serve()
    whole = playlist.read_text()
    playlist.write_text(whole[: whole.rindex("#EXTINF")])
    threading.Timer(0.3, playlist.write_text, [whole]).start()
    with closing(source_at(server).frames()) as frames:
        assert any(frame.image.mean() > 190 for frame in frames)


@pytest.mark.parametrize("part", ["segment", "playlist", "key"])
def test_a_host_that_is_not_trusted_gets_no_request_for_any_part(serve, tmp_path, part, capfd):
    playlist, camera, other = write_hls(tmp_path), serve(), serve()
    there = f"https://{other.host}/door"
    if part == "segment":
        rewrite(playlist, "live0.ts", f"{there}/live0.ts")
    elif part == "key":
        rewrite(playlist, "#EXTINF", f'#EXT-X-KEY:METHOD=AES-128,URI="{there}/key.bin"\n#EXTINF')
    else:
        playlist.write_text(f"#EXTM3U\n#EXT-X-STREAM-INF:BANDWIDTH=1\n{there}/other.m3u8\n")
    with pytest.raises(LivemeshError, match="certificate is not trusted"):
        played(camera)
    assert other.requests == []
    assert "Traceback" not in capfd.readouterr().err


def test_the_password_goes_to_no_other_host(serve, tmp_path):
    camera = serve()
    other = serve(camera.certificate)
    rewrite(write_hls(tmp_path), "live0.ts", f"https://{other.host}/door/live0.ts")
    with pytest.raises(LivemeshError, match="401"):
        played(camera)
    assert other.requests == [("/door/live0.ts", None)]


def test_a_playlist_cannot_name_a_local_file(serve, tmp_path):
    rewrite(write_hls(tmp_path), "live0.ts", (tmp_path / "live0.ts").as_uri())
    with pytest.raises(LivemeshError, match="unknown url type"):
        played(serve())


def test_no_other_kind_of_playlist_is_followed(serve, tmp_path):
    write_hls(tmp_path)
    (tmp_path / "list.txt").write_text("ffconcat version 1.0\nfile live0.ts\n")
    with pytest.raises(LivemeshError, match="cannot open"):
        played(server := serve(), "door/list.txt")
    assert {path for path, _ in server.requests} == {"/door/list.txt"}
