import http.server
import itertools
import threading
import time
from contextlib import closing
from functools import partial
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from livemesh.stream import LivemeshError, Settings
from livemesh.stream.session import Session
from livemesh.stream.sources import live_inputs
from livemesh.stream.sources.addresses import address_name
from livemesh.stream.sources.live import LiveSource, Newest
from livemesh.stream.sources.live_inputs import open_live
from livemesh.viewers.warm_up import warm_up
from livemesh.viewers.web.access import _self_signed

from .live import NetworkCamera, slowed, until
from .media import write_video

RED = np.full((48, 64, 3), (200, 0, 0), np.uint8)


def test_the_newest_item_wins_and_an_error_comes_after_it():
    newest, taken = Newest(), []
    for item in range(5):
        newest.put(item)
    newest.close(LivemeshError("gone"))
    newest.put("too late")
    with pytest.raises(LivemeshError, match="gone"):
        taken.extend(newest)
    assert taken == [4]


def test_a_dropped_frame_is_never_converted():
    source, converted = LiveSource("test"), []
    for number in range(3):
        source.put(partial(lambda n: converted.append(n) or RED, number))
    source.close()
    assert [frame.number for frame in source.frames()] == converted == [2]


def test_warming_up_reaches_every_step(models):
    assert warm_up(models, Settings())


def test_a_file_plays_at_its_own_pace_and_loops_with_rising_times(tmp_path):
    path = write_video(tmp_path / "a b%.mp4", [RED] * 5, times_s=2 + np.arange(5) / 10)
    start_s = time.perf_counter()
    assert list(open_live(str(path)).frames())[-1].time_s == pytest.approx(2.4)
    assert time.perf_counter() - start_s >= 0.4
    with closing(open_live(str(path), loop=True).frames()) as frames:
        times_s = [next(frames).time_s for _ in range(12)]
    assert (np.diff(times_s) > 0).all()


def test_a_slow_model_gets_the_newest_frames_of_a_file(base, models):
    results = list(Session(open_live(str(base)), Settings(), slowed(models, 0.1)).frames())
    assert len(results) < 15
    assert results[-1].index == 29
    assert all(result.time_s == pytest.approx(result.index / 30, abs=1e-3) for result in results)


@pytest.mark.parametrize(("every", "notices"), [(1, []), (3, ["Cannot keep up: tracking 10 of 30 frames a second."])])
def test_falling_behind_is_said_once(every, notices):
    source, said = LiveSource("camera"), []
    source.on_status = said.append
    with closing(source.frames()) as frames:
        for number in range(300):
            source.put(lambda: np.zeros((2, 2, 3), np.uint8), number / 30)
            if number % every == 0:
                assert next(frames).number == number
    assert [status for status in said if status] == notices


@pytest.mark.parametrize("scheme", ["rtsp", "http"])
def test_a_stream_that_drops_for_three_seconds_is_reconnected(scheme):
    with NetworkCamera(scheme, [RED]) as camera:
        source, said = open_live(camera.url), []
        source.on_status = said.append
        with closing(source.frames()) as frames:
            before = next(frames)
            camera.is_up = False
            until(lambda: said)
            time.sleep(3)
            camera.is_up = True
            until(lambda: len(said) > 1)
            after = next(frames)
    assert after.time_s - before.time_s > 3
    assert abs(after.image.astype(int) - RED).max() < 8
    assert "Reconnecting" in said[0]
    assert said[1] == "The picture is back."
    assert "hunter2" not in source.name + said[0]


def test_a_stream_that_never_answers_is_named_without_its_password():
    with NetworkCamera("rtsp", [RED]) as camera:
        camera.is_up = False
        with pytest.raises(LivemeshError, match=r"cannot open rtsp://127.0.0.1:\d+/door: ") as raised:
            next(open_live(camera.url).frames())
    assert "hunter2" not in str(raised.value)


def test_a_whole_file_over_http_is_paced_and_ends(tmp_path):
    write_video(tmp_path / "clip.mkv", [RED] * 15)
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        last = list(open_live(f"http://127.0.0.1:{server.server_port}/clip.mkv").frames())[-1]
        server.shutdown()
    assert last.number == 14
    assert last.time_s > 0.3


def test_other_kinds_of_address_are_refused():
    with pytest.raises(LivemeshError, match="must start with rtsp"):
        open_live("file:///clip.mp4")


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("rtsp://cam/s?password=p@ssw0rd", "rtsp://"),
        ("rtsp://admin:p@ssw0rd@cam:554/s?channel=1", "rtsp://cam:554/s"),
        ("rtsp://cam:554/user=admin_password=secret_channel=1", "rtsp://cam:554"),
        ("http://[::1]:80/video.mjpg#secret", "http://[::1]:80/video.mjpg"),
        ("http://admin:secret", "http://"),
    ],
)
def test_an_address_is_named_by_what_is_surely_not_secret(url, name):
    assert address_name(url) == name


def test_no_part_of_any_password_is_in_a_name():
    forms = "rtsp://me:{}@cam/s", "rtsp://cam/s?pw={}", "rtsp://me:{0}@cam/s?pw={0}&n=1", "rtsp://cam/user=me&pw={}"
    for form, marks in itertools.product(forms, itertools.product(["", *"@/?#:=&["], repeat=3)):
        assert "Q" not in address_name(form.format("Q".join(["", *marks, ""])))


@pytest.mark.parametrize("scheme", ["https", "rtsps"])
def test_a_camera_gets_no_request_until_its_certificate_is_trusted(scheme, tmp_path, monkeypatch):
    own, other = (_self_signed(tmp_path / name) for name in ("own.pem", "other.pem"))
    with NetworkCamera(scheme, [RED], own) as camera:
        # The last is from a trusted authority, but for another host.
        for certificate, authority in (None, other), (other, other), (None, own):
            monkeypatch.setenv("SSL_CERT_FILE", str(authority))
            with pytest.raises(LivemeshError, match=r"certificate is not trusted.*--camera-cert"):
                next(open_live(camera.url, certificate=certificate).frames())
        assert camera.requests == []
        with closing(open_live(camera.url, certificate=own).frames()) as frames:
            assert abs(next(frames).image.astype(int) - RED).max() < 8


def test_a_certificate_that_cannot_be_used_is_refused(tmp_path):
    (tmp_path / "text.pem").write_text("text")
    for url, name, cause in ("https", "text.pem", "PEM"), ("https", "none.pem", "cannot read"), ("rtsp", "", "rtsps"):
        with pytest.raises(LivemeshError, match=cause):
            open_live(f"{url}://127.0.0.1/", certificate=tmp_path / name)


class Capture:
    """OpenCV's capture, with the habits of two of its back ends.

    DirectShow sets a device up again for a new rate, a whole new size or a new format, and then forgets the format that
    was asked for. AVFoundation does not open until the user has answered, and gives up on a read after a second.
    """

    def __init__(self, plugged, index, api):
        self._plugged, self._asked = plugged, {}
        self.open(index, api)

    def open(self, index, _):
        self._index, self._device = index, self._plugged[index]
        self._device.unanswered -= 1
        return self.isOpened()

    def isOpened(self):
        return self._device.unanswered < 0

    def set(self, key, value):
        device = self._device
        self._asked[key] = value
        if key == cv2.CAP_PROP_FPS:
            device.fourcc = None
        if key == cv2.CAP_PROP_FOURCC:
            self._asked |= {cv2.CAP_PROP_FRAME_WIDTH: device.size[0], cv2.CAP_PROP_FRAME_HEIGHT: device.size[1]}
        if all(size := tuple(map(self._asked.get, (cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT)))):
            device.size, device.fourcc, self._asked = size, self._asked.get(cv2.CAP_PROP_FOURCC), {}

    def read(self):
        time.sleep(0.01)
        self._device.slow_reads -= 1
        works = self._index in self._plugged and self.isOpened() and not self._device.busy
        return (True, RED[..., ::-1].copy()) if works and self._device.slow_reads < 0 else (False, None)

    def release(self):
        pass


@pytest.fixture
def cameras(monkeypatch):
    """Stand-ins for the devices, by index; OpenCV opens these."""
    state = {"busy": False, "unanswered": 0, "slow_reads": 0, "size": (640, 480), "fourcc": None}
    plugged = {0: SimpleNamespace(name="Lid Camera", **state), 2: SimpleNamespace(name="USB Pro", **state)}

    def listed(_):
        return [SimpleNamespace(index=n, name=c.name, path=f"/dev/video{n}") for n, c in plugged.copy().items()]

    monkeypatch.setattr(live_inputs.cv2, "VideoCapture", partial(Capture, plugged))
    monkeypatch.setattr(live_inputs, "FIRST_PICTURE_S", 0.5)
    monkeypatch.setattr(live_inputs, "PERMISSION_S", 0.5)
    monkeypatch.setattr(live_inputs, "enumerate_cameras", listed)
    return plugged


@pytest.mark.parametrize(("wanted", "name"), [(None, "Lid"), ("2", "USB"), ("usb", "USB"), ("/dev/video2", "USB")])
def test_a_webcam_is_chosen_by_index_name_or_device(cameras, wanted, name):
    source = open_live(wanted)
    with closing(source.frames()) as frames:
        assert (next(frames).image == RED).all()
    assert source.name.startswith(name)


def test_directshow_is_left_with_jpeg_at_720p(cameras):
    open_live(None)
    assert (cameras[0].size, cameras[0].fourcc) == ((1280, 720), cv2.VideoWriter.fourcc(*"MJPG"))


def test_macos_is_given_time_to_ask_and_a_slow_camera_to_start(cameras, monkeypatch):
    monkeypatch.setattr(live_inputs, "_CAMERA_API", cv2.CAP_AVFOUNDATION)
    cameras[0].unanswered, cameras[0].slow_reads, said = 3, 2, []
    with closing(open_live(None, on_wait=said.append).frames()) as frames:
        assert (next(frames).image == RED).all()
    assert len(said) == 2
    assert "permission to use Lid Camera" in said[0]
    assert "first picture" in said[1]
    cameras[0].unanswered = np.inf
    with pytest.raises(LivemeshError, match=r"does not allow access to Lid Camera.*System Settings"):
        open_live(None)


def test_a_missing_or_busy_webcam_is_explained(cameras):
    with pytest.raises(LivemeshError, match=r"no camera or file called dance.mp4; the cameras are 0 \(Lid Camera\), 2"):
        open_live("dance.mp4")
    cameras[0].busy = True
    with pytest.raises(LivemeshError, match="Lid Camera gives no picture: another program"):
        open_live(None)
    cameras.clear()
    with pytest.raises(LivemeshError, match="no camera was found"):
        open_live(None)


def test_an_unplugged_webcam_is_waited_for_and_no_other_takes_its_place(cameras):
    source, said = open_live(None), []
    source.on_status = said.append
    with closing(source.frames()) as frames:
        next(frames)
        unplugged = cameras.pop(0)
        time.sleep(1)
        assert len(said) == 1
        assert "unplugged" in said[0]
        cameras[4] = unplugged
        assert until(lambda: said[1:]) == ["The picture is back."]
