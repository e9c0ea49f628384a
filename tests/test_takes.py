"""The server's side of takes, through its HTTP interface."""

import http.cookiejar
import io
import itertools
import json
import shutil
import ssl
import time
import urllib.error
import urllib.request
import zipfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
from hypothesis import given
from hypothesis import strategies as st

from livemesh.exports.overlay.video import VideoWriter, new_mp4
from livemesh.exports.registry import FORMATS
from livemesh.stream import Motion, Settings, track
from livemesh.viewers.web.access import Access
from livemesh.viewers.web.broadcast import Broadcast
from livemesh.viewers.web.takes import pace
from livemesh.viewers.web.takes.take import safe_file_name

from .live import printed, running, server_for, slowed, until
from .media import read_frames, write_video

ONE = "take0001"
TWO = "take0002"


class Visitor:
    """A browser's requests, with its cookie."""

    def __init__(self, url):
        unchecked = urllib.request.HTTPSHandler(context=ssl._create_unverified_context())
        cookies = urllib.request.HTTPCookieProcessor(http.cookiejar.CookieJar())
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), unchecked, cookies)
        self.go_to(url)

    def go_to(self, url):
        self._url, _, self._token = url.partition("#")
        self.ask("GET", "setup")

    def ask(self, method, path, body=None, query=""):
        request = urllib.request.Request(f"{self._url}api/{path}?{self._token}&{query}", body, method=method)
        try:
            with self._opener.open(request, timeout=120) as response:
                return response.status, response.read()
        except urllib.error.HTTPError as refusal:
            return refusal.code, refusal.read()

    def put(self, take_id, data, offset=0, query="name=base.mp4"):
        return self.ask("PUT", f"takes/{take_id}/footage", data, f"offset={offset}&{query}")

    def upload(self, take_id, path):
        self.put(take_id, path.read_bytes(), query=f"name={path.name}")
        self.ask("POST", f"takes/{take_id}/end")

    def solve(self, take_id, parts=(), heights_m=None):
        body = json.dumps({"parts": parts, "heights_m": heights_m or {}}).encode()
        return self.ask("POST", f"takes/{take_id}/solve", body)

    def takes(self):
        return {take["id"]: take for take in json.loads(self.ask("GET", "takes")[1])["takes"]}

    def settled(self, take_id):
        return until(lambda: (take := self.takes()[take_id])["state"] in ("ready", "stopped") and take, 120)


@pytest.fixture(scope="module")
def short(base_frames, tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("short") / "short.mp4", base_frames[:8])


def motion_in(takes):
    (path,) = takes.glob("*/motion.npz")
    return Motion.load(path)


def test_a_take_is_what_process_gives_whatever_happens_to_its_pieces(models, base, base_motion, tmp_path):
    data = base.read_bytes()
    with server_for(models, takes=tmp_path) as server:
        visitor = Visitor(server.urls[0])
        for start, end, received in (0, 900, 900), (0, 900, 900), (2000, 3000, 900), (500, 4000, 4000):
            assert json.loads(visitor.put(ONE, data[start:end], start)[1]) == {"received": received}
    with server_for(models, takes=tmp_path) as server:
        visitor.go_to(server.urls[0])
        visitor.put(ONE, data[4000:], 4000)
        visitor.ask("POST", f"takes/{ONE}/end")
        assert visitor.settled(ONE)["frames"] == len(base_motion)
    motion = motion_in(tmp_path)
    assert motion.source == "base.mp4"
    for name in motion.rows.dtype.names:
        np.testing.assert_array_equal(motion.rows[name], base_motion.rows[name])


def test_every_format_downloads_and_a_height_needs_no_networks(models, short, tmp_path, monkeypatch):
    with server_for(models, takes=tmp_path) as server:
        visitor = Visitor(server.urls[0])
        visitor.upload(ONE, short)
        visitor.settled(ONE)
        names = [one["name"] for one in json.loads(visitor.ask("GET", f"takes/{ONE}/outline")[1])["downloads"]]
        assert names == ["overlay", *FORMATS, "result"]
        files = {name: visitor.ask("GET", f"takes/{ONE}/downloads/{name}") for name in names}
        assert {name: status for name, (status, _) in files.items()} == dict.fromkeys(names, 200)
        assert files["glb"][1].startswith(b"glTF")
        assert "joints.csv" in zipfile.ZipFile(io.BytesIO(files["csv"][1])).namelist()

        (result,) = json.loads(visitor.ask("GET", f"takes/{ONE}/frames", query="first=4&count=1")[1])
        assert result["people"][0]["contact"] == pytest.approx(motion_in(tmp_path).rows["contact"][4], abs=1e-5)

        assert b"from 0.4 to 2.8" in visitor.solve(ONE, heights_m={0: 9})[1]
        monkeypatch.setattr(models.engine, "see", None)
        visitor.solve(ONE, heights_m={0: 1.5})
        assert visitor.settled(ONE)["revision"] == 2
        (person,) = json.loads(visitor.ask("GET", f"takes/{ONE}/outline")[1])["people"]
        assert person["height_m"] == pytest.approx(1.5, abs=0.01)
        assert visitor.ask("GET", f"takes/{ONE}/downloads/glb")[1] != files["glb"][1]


def test_nobody_reaches_anothers_takes(models, short, tmp_path):
    with server_for(models, takes=tmp_path) as server:
        owner = Visitor(server.urls[0])
        other = Visitor(server.urls[0])
        owner.upload(ONE, short)
        before = owner.settled(ONE)
        assert other.takes() == {}
        for path in "outline", "frames", "picture", "thumbnail", "footage", "downloads/glb":
            assert other.ask("GET", f"takes/{ONE}/{path}")[0] == 404
        for path in "end", "cancel":
            assert other.ask("POST", f"takes/{ONE}/{path}")[0] == 404
        assert other.solve(ONE)[0] == other.put(ONE, b"more", 5)[0] == other.ask("DELETE", f"takes/{ONE}")[0] == 404
        other.put(ONE, b"a take of their own, under the same id")
        assert owner.takes() == {ONE: before}
        assert owner.ask("GET", f"takes/{ONE}/footage")[1] == short.read_bytes()
        owner.ask("DELETE", f"takes/{ONE}")
        assert not list(tmp_path.glob("*short*"))


def test_a_job_that_is_cancelled_or_whose_server_stops_carries_on(models, base, tmp_path):
    def is_tracking():
        return (visitor.takes()[ONE]["progress"] or {}).get("done")

    with server_for(slowed(models, 0.3), takes=tmp_path) as server:
        visitor = Visitor(server.urls[0])
        visitor.upload(ONE, base)
        until(is_tracking)
        visitor.ask("POST", f"takes/{ONE}/cancel")
        assert visitor.takes()[ONE]["state"] == "stopped"
        visitor.solve(ONE)
        until(is_tracking)
    assert not list(tmp_path.glob("*/motion.npz"))
    with server_for(models, takes=tmp_path) as server:
        visitor.go_to(server.urls[0])
        assert visitor.settled(ONE)["frames"] == 30


def test_a_recording_whose_page_falls_silent_is_solved_and_can_still_be_continued(models, base_frames, tmp_path):
    data = write_video(tmp_path / "a.webm", base_frames[:12], codec="libvpx", options={"live": "1"}).read_bytes()
    first = len(data) * 4 // 5
    with server_for(models, silence_s=0.3) as server:
        visitor = Visitor(server.urls[0])
        visitor.put(ONE, data[:first], query="recording=1&file=recording.webm")
        cut = visitor.settled(ONE)
        assert 0 < cut["frames"] < 12
        assert "cut off" in cut["note"]
        visitor.put(ONE, data[first:], first)
        visitor.ask("POST", f"takes/{ONE}/end")
        whole = visitor.settled(ONE)
        assert (whole["frames"], whole["note"]) == (12, "")


def test_bad_files_are_named_without_the_servers_folders(models, short, tmp_path):
    whole = write_video(tmp_path / "whole.mp4", read_frames(short), options={"movflags": "+faststart"}).read_bytes()
    cases = {
        "empty.mp4": (b"", "problem", "This file is empty."),
        "list.mp4": (f"ffconcat version 1.0\nfile {short}\n".encode(), "problem", "not a video or picture"),
        "unindexed.mp4": (short.read_bytes()[:-2000], "problem", "still being copied"),
        "half.mp4": (whole[: len(whole) * 2 // 3], "note", "The file is"),
    }
    with server_for(models, takes=tmp_path / "takes") as server:
        visitor = Visitor(server.urls[0])
        for number, (name, (data, field, words)) in enumerate(cases.items()):
            (tmp_path / name).write_bytes(data)
            visitor.upload(f"take000{number}", tmp_path / name)
            said = visitor.settled(f"take000{number}")[field]
            assert words in said
            assert str(tmp_path) not in said


def test_a_shared_server_bounds_its_queue_its_disk_and_the_life_of_takes(models, tmp_path):
    limits = {"take_bytes": 2**20, "kept_bytes": 50_000, "queued_takes": 3, "queued_takes_each": 2, "silence_s": 600}
    with server_for(models, takes=tmp_path) as server:
        Visitor(server.urls[0]).put("local001", b"kept for ever")
    with server_for(models, access=Access(host="127.0.0.2"), takes=tmp_path, **limits) as server:
        one = Visitor(server.urls[0])
        other = Visitor(server.urls[0])
        assert json.loads(one.ask("GET", "setup")[1])["takes_folder"] is None
        assert b"at most 1 MB" in one.put(ONE, b"x", query=f"size={2**21}")[1]
        assert one.put(ONE, bytes(30_000))[0] == one.put(TWO, b"x")[0] == 200
        assert b"You have 2 takes in the queue" in one.put("take0003", b"x")[1]
        assert b"queue is full" in other.put(ONE, b"x")[1]
        one.ask("DELETE", f"takes/{TWO}")
        assert b"room for takes is full" in other.put(ONE, bytes(30_000))[1]
        assert one.takes()[ONE]["expires_s"] == pytest.approx(time.time() + 24 * 3600, abs=600)
        for take in server.routes.studio.shelf.all():
            take.expires_s = take.expires_s and time.time()
        until(lambda: len(list(tmp_path.iterdir())) == 1)
        assert [take.id for take in server.routes.studio.shelf.all()] == ["local001"]


def test_a_second_server_leaves_the_firsts_unfinished_takes_alone(models, tmp_path):
    with server_for(models, takes=tmp_path, silence_s=600) as first:
        Visitor(first.urls[0]).put(ONE, b"the start")
        with server_for(models, takes=tmp_path) as second:
            assert second.routes.studio.shelf.all() == []


def test_a_film_of_the_servers_source_outlives_the_server(models, short, tmp_path):
    results = list(track(short, Settings(causal=True), models))
    with closing(Broadcast("door")) as broadcast, server_for(models, broadcast=broadcast, takes=tmp_path) as server:
        visitor = Visitor(server.urls[0])
        visitor.ask("PUT", f"takes/{ONE}/film")
        for result in results:
            broadcast(result)
    with server_for(models, takes=tmp_path) as server:
        visitor.go_to(server.urls[0])
        take = visitor.settled(ONE)
        assert take["frames"] == len(results)
        assert "when the server stopped" in take["note"]


def test_a_film_outlives_a_kill_but_for_its_last_seconds(models, short, tmp_path):
    first = next(track(short, Settings(causal=True), models))
    with (
        closing(Broadcast("door")) as broadcast,
        server_for(models, broadcast=broadcast, takes=tmp_path / "a") as server,
    ):
        visitor = Visitor(server.urls[0])
        visitor.ask("PUT", f"takes/{ONE}/film")
        (footage,) = tmp_path.glob("a/*/footage")
        times_s = itertools.count(0, 0.5)
        while sum(path.read_bytes().count(b"moof") for path in footage.iterdir()) < 2:
            broadcast(replace(first, time_s=next(times_s)))
            time.sleep(0.05)
        shutil.copytree(tmp_path / "a", tmp_path / "as-killed")
    with server_for(models, takes=tmp_path / "as-killed") as server:
        visitor.go_to(server.urls[0])
        take = visitor.settled(ONE)
        assert take["frames"] >= 2
        assert "cut off" in take["note"]


def test_live_goes_on_serving_a_recording_whose_source_has_ended(base_frames, tmp_path):
    clip = write_video(tmp_path / "a.mp4", [frame[::2, ::2] for frame in base_frames[:16]], np.arange(16) / 4)
    with running("live", clip, "--view", "web", "--port", 0, "--takes", tmp_path / "takes") as process:
        visitor = Visitor(printed(process, r"http://\S+"))
        visitor.ask("PUT", f"takes/{ONE}/film")
        printed(process, "The source has ended")
        take = visitor.settled(ONE)
        assert (take["state"], take["note"]) == ("ready", "The recording ended here, with its source.")
        assert visitor.ask("PUT", f"takes/{TWO}/film") == (409, b"The video has ended.")
        process.terminate()
        assert process.wait(60) == 0


def test_while_anyone_is_live_a_job_gets_one_frame_for_every_three_results(models, base, monkeypatch):
    def done():
        return (visitor.takes()[ONE]["progress"] or {}).get("done", 0)

    monkeypatch.setattr(pace, "QUIET_S", 120)
    with server_for(models) as server:
        visitor = Visitor(server.urls[0])
        server.routes.studio.saw(None, None)
        visitor.upload(ONE, base)
        for frames in range(1, 4):  # The count includes the frame that is waiting.
            until(lambda: done() >= frames)  # noqa: B023
            time.sleep(0.2)
            assert done() == frames
            for _ in range(3 if frames > 1 else 2):
                server.routes.studio.saw(None, None)
        monkeypatch.setattr(pace, "QUIET_S", 0)
        server.routes.studio.saw(None, None)


def test_a_turned_picture_keeps_its_shape_in_a_video(tmp_path):
    with new_mp4(tmp_path / "a.mp4") as output:
        video = VideoWriter(output, (160, 80), 30, 0)
        video.write(np.full((160, 80, 3), 255, np.uint8), 0)
        video.finish()
    (picture,) = read_frames(tmp_path / "a.mp4")
    assert PIL.Image.fromarray(picture[..., 0] > 128).getbbox() == (60, 0, 100, 80)


@given(st.text() | st.sampled_from(["../../x", "..", "NUL.mp4", "a\\b:c.mp4", "é" * 300 + ".mov"]))
def test_any_name_becomes_one_plain_file_name(name):
    safe = safe_file_name(name)
    assert Path(safe).name == safe
    assert 0 < len(safe.encode()) < 80
    assert not set(safe) & set('\\/:*?"<>|%\0\n')
    assert not safe.lower().startswith((".", "nul."))
