"""Takes in a browser: their whole life, and each way in which one could be lost."""

# ruff: noqa: F811

import base64
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace

import numpy as np
import PIL.Image
import pytest

from livemesh.exports.humanoid import mixamo_names
from livemesh.stream import Settings, track
from livemesh.viewers.web.access import Access
from livemesh.viewers.web.broadcast import Broadcast
from livemesh.viewers.web.takes.review import Review

from .browser import NEEDS_CHROMIUM, PHONE, browser, expect, visit  # noqa: F401
from .live import server_for, until
from .media import write_video
from .staged import dancers, refilmed, staged
from .test_characters import stick_figure

pytestmark = NEEDS_CHROMIUM
each_transport = pytest.mark.parametrize("fragment", ["", "#transport=websocket"], ids=["webrtc", "websocket"])

NO_COUNTDOWN = "localStorage.countdown = 0;"
SLOW_CAMERA = """
  const ask = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
  navigator.mediaDevices.getUserMedia = () => ask({ video: { frameRate: 6 } });
"""
"""Few frames, so that a recording is soon solved."""
BRIGHTNESS = "document.getElementById('picture').getContext('2d').getImageData(5, 5, 1, 1).data[1]"


@pytest.fixture(scope="module")
def server(models):
    """Each page has a context of its own, and so sees only its own takes."""
    with server_for(models) as server:
        yield server


@pytest.fixture(scope="module")
def pair(demo_frames, tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("pair") / "<b>pair.mp4", demo_frames[:8])


def drop(page, path):
    files = page.evaluate_handle(
        """([name, bytes]) => {
          const files = new DataTransfer();
          files.items.add(new File([Uint8Array.from(atob(bytes), (c) => c.charCodeAt())], name));
          return files;
        }""",
        [path.name, base64.b64encode(path.read_bytes()).decode()],
    )
    page.dispatch_event("body", "drop", {"dataTransfer": files})


def welcomed(page):
    expect(page.locator("#notice")).to_contain_text("Turn a video into 3D motion")
    return page


def takes_of(page):
    return page.evaluate("fetch('api/takes').then((response) => response.json())")["takes"]


def show_frame(page, frame):
    page.locator("#position").fill(str(frame))
    expect(page.locator("#frame-number")).to_contain_text(f"Frame {frame} /")


def record_until(page, seconds):
    """Wait until the button's clock has passed that, and give what it shows."""
    read = "Number(document.getElementById('record').textContent.match(/Stop 0:(\\d+)/)?.[1] ?? -1)"
    while (shown := page.evaluate(read)) < seconds:
        expect(page.locator("#record")).to_contain_text("Stop")
        page.wait_for_timeout(50)
    return shown


def in_review(page, name):
    expect(page.locator("#title")).to_have_text(name)
    expect(page.locator("#transport")).to_be_visible()
    return takes_of(page)[0]


def test_the_life_of_a_take_which_nobody_else_sees(visit, server, pair, body, tmp_path):
    page = welcomed(visit(server.urls[0], permissions=()))
    drop(page, pair)
    take = in_review(page, pair.name)
    show_frame(page, 4)
    page.keyboard.press(".")
    expect(page.locator("#frame-number")).to_have_text("Frame 5 / 7")

    name = page.locator("#labels span:not(.chosen)").inner_text()
    label = page.locator("#labels span:not(.chosen)").bounding_box()
    page.mouse.click(label["x"] + label["width"] / 2, label["y"] + 50)
    chosen = page.locator("#people [aria-pressed=true]")
    expect(chosen).to_contain_text(name)
    page.locator("#height-m").fill("155")
    page.keyboard.press("Enter")
    expect(chosen).to_have_text(f"{name}1.55 m")
    expect(page.locator("#frame-number")).to_have_text("Frame 5 / 7")

    page.get_by_role("switch", name="Hands").click()
    until(lambda: takes_of(page)[0]["revision"] == 3)
    expect(page.get_by_role("switch", name="Face")).not_to_be_checked()
    page.get_by_role("button", name="Download").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="GLB").click()
    assert download.value.suggested_filename == "b_pair-motion.glb"
    assert download.value.path().read_bytes().startswith(b"glTF")
    stick_figure(body, mixamo_names(body)).save(tmp_path / "me.glb")
    with page.expect_file_chooser() as chooser:
        page.get_by_role("link", name="Your character").click()
    chooser.value.set_files(pair)
    expect(page.locator("#formats .failed")).to_contain_text("This file is not a GLB")
    with page.expect_file_chooser() as chooser:
        page.get_by_role("link", name="Your character").click()
    with page.expect_download() as download:
        chooser.value.set_files(tmp_path / "me.glb")
    assert download.value.suggested_filename == "me-motion.glb"
    assert b"person_1:Armature" in download.value.path().read_bytes()

    stranger = welcomed(visit(server.urls[0], permissions=()))
    assert takes_of(stranger) == []
    assert stranger.evaluate("id => fetch(`api/takes/${id}/picture`).then(({ status }) => status)", take["id"]) == 404

    page.reload()
    in_review(page, pair.name)
    expect(page.get_by_role("switch", name="Hands")).to_be_checked()
    expect(page.locator("#takes img")).to_have_js_property("naturalWidth", 240)
    page.get_by_role("button", name="Delete this take").click()
    page.get_by_role("button", name="Delete", exact=True).click()
    assert takes_of(welcomed(page)) == []


def test_files_with_nothing_to_track_say_so_and_a_picture_is_a_take(visit, server, base_frames, tmp_path):
    page = welcomed(visit(server.urls[0], permissions=()))
    (tmp_path / "notes.mp4").write_text("not a video")
    drop(page, tmp_path / "notes.mp4")
    expect(page.locator("#notice-title")).to_have_text("This file could not be used")
    drop(page, write_video(tmp_path / "wall.avi", [np.full((120, 160, 3), 150, np.uint8)] * 3, codec="mpeg4"))
    expect(page.locator("#notice")).to_have_text("Nobody was found in this take")
    PIL.Image.fromarray(base_frames[10]).save(tmp_path / "walker.png")
    page.set_input_files("#file", tmp_path / "walker.png")
    expect(page.locator("#labels span")).to_have_text(["Person 0"])
    expect(page.locator("#takes small")).to_contain_text(["Picture", "0:01", "Failed"])


@each_transport
def test_a_recording_outlives_a_cut_a_restart_and_a_reload(visit, models, tmp_path, fragment):
    with server_for(models, takes=tmp_path) as server:
        page = visit(server.urls[0] + fragment, before=NO_COUNTDOWN + SLOW_CAMERA)
        page.get_by_role("button", name="Record").dblclick()
        record_until(page, 1)
        page.context.set_offline(True)
    expect(page.locator("#notice")).to_contain_text("Still recording")
    seconds = record_until(page, 2)
    page.keyboard.press("r")
    expect(page.get_by_role("button", name="Save the video")).to_be_visible()
    with server_for(models, access=Access(port=server.port), takes=tmp_path):
        page.context.set_offline(False)
        first = in_review(page, "Recording 1")
        assert first["duration_s"] > seconds - 1
        assert first["note"] == ""
        show_frame(page, 0)
        expect(page.locator("#clock")).to_contain_text("0:00.00 /")

        page.get_by_role("button", name="Camera").click()
        page.get_by_role("button", name="Record", exact=True).click()
        record_until(page, 2)
        until(lambda: sum(path.stat().st_size > 20_000 for path in tmp_path.glob("*/footage/*")) == 2)
        prompts = []
        page.on("dialog", lambda dialog: (prompts.append(dialog.type), dialog.accept()))
        page.reload()
        in_review(page, "Recording 2")
        expect(page.locator("#remark")).to_contain_text("when its page")
        assert prompts == ["beforeunload"]
        assert takes_of(page)[1] == first


def test_after_a_countdown_a_hidden_tab_records_until_the_limit_and_says_so(visit, models):
    with server_for(models, recording_s=3) as server:
        page = visit(server.urls[0], before=SLOW_CAMERA)
        expect(page.locator("#record")).to_be_enabled()
        press = "button => (button.click(), [button.innerText, document.getElementById('count').innerText])"
        assert page.locator("#record").evaluate(press) == ["Cancel", "3"]
        # Headless Chromium hides no tab. In a hidden one, this is what stops.
        page.evaluate("void (HTMLVideoElement.prototype.requestVideoFrameCallback = () => 0)")
        expect(page.locator("#remark")).to_contain_text("at the limit of")
        assert takes_of(page)[0]["duration_s"] > 2


def test_a_phone_that_is_turned_while_it_records_is_replayed_in_both_shapes(visit, server):
    turnable = """
      window.sensor = Object.assign(document.createElement("canvas"), { width: 320, height: 180 });
      setInterval(() => Object.assign(sensor.getContext("2d"), { fillStyle: "#888" }).fillRect(0, 0, 320, 320), 150);
      navigator.mediaDevices.getUserMedia = async () => sensor.captureStream();
    """
    page = visit(server.urls[0], before=NO_COUNTDOWN + turnable, **PHONE)
    page.get_by_role("button", name="Record").tap()
    turned_s = record_until(page, 1)
    page.evaluate("void Object.assign(sensor, { width: 180, height: 320 })")
    record_until(page, turned_s + 1)
    page.get_by_role("button", name="Stop").tap()
    take = in_review(page, "Recording 1")
    for frame, aspect in (0, 16 / 9), (take["frames"] - 1, 9 / 16):
        show_frame(page, frame)
        box = page.locator("#frame").bounding_box()
        assert box["width"] / box["height"] == pytest.approx(aspect, rel=0.02)
        assert page.evaluate(BRIGHTNESS) == pytest.approx(0x88, abs=10)


def test_a_late_answer_to_the_camera_prompt_disturbs_nothing(visit, server, base_frames, tmp_path):
    unanswered = """
      const ask = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
      navigator.mediaDevices.getUserMedia = (wishes) => new Promise((resolve) => {
        window.answer = async () => resolve((window.stream = await ask(wishes)));
      });
    """
    page = visit(server.urls[0], before=unanswered)
    expect(page.locator("#notice")).to_contain_text("Starting the camera")
    drop(page, write_video(tmp_path / "walk.mp4", base_frames[:3]))
    in_review(page, "walk.mp4")
    page.evaluate("answer()")
    until(lambda: not page.evaluate("stream.active"))
    in_review(page, "walk.mp4")


@contextmanager
def broadcasting(results):
    """Five frames a second, on a clock that began a minute ago."""

    def play():
        for number, result in enumerate(itertools.cycle(results)):
            broadcast(replace(result, time_s=62 + number / 5))
            if stop.wait(0.2):
                return

    stop = threading.Event()
    with closing(Broadcast("door")) as broadcast, ThreadPoolExecutor(1) as thread:
        thread.submit(play)
        try:
            yield broadcast
        finally:
            stop.set()


@each_transport
def test_a_watchers_recording_outlives_a_reload_and_the_end_of_the_source(visit, models, base, fragment):
    results = list(itertools.islice(track(base, Settings(causal=True), models), 4))
    with broadcasting(results) as broadcast, server_for(models, broadcast=broadcast) as server:
        page = visit(server.urls[0] + fragment, permissions=(), before=NO_COUNTDOWN)
        page.get_by_role("button", name="Record").click()
        record_until(page, 0)
        page.reload()
        record_until(page, 1)
        server.end_films("The source has ended.")
        assert in_review(page, "Recording 1")["duration_s"] > 0.5
        expect(page.locator("#remark")).to_have_text("The source has ended.")


def test_a_saved_result_is_reviewed_by_touch_and_another_takes_its_place(visit, body, tmp_path):
    times_s = 62 + np.arange(100) / 10
    pictures = [np.full((360, 640, 3), 2 * n, np.uint8) for n in range(100)]
    overlay = write_video(tmp_path / "overlay.mp4", pictures, times_s - 62)
    motion = refilmed(dancers(body, times_s))
    motion.rows["confidence"][(motion.rows["frame"] >= 20) & (motion.rows["frame"] <= 40)] = 0.1
    review = Review(motion, tmp_path, overlay, has_meshes=True)
    with server_for(None, takes=review) as server:
        page = visit(server.urls[0], permissions=(), **PHONE)
        expect(page.locator("#clock")).to_contain_text("/ 0:09.90")
        for frame in 70, 8:
            show_frame(page, frame)
            assert page.evaluate(BRIGHTNESS) == pytest.approx(2 * frame, abs=1.5)
        page.get_by_role("button", name="Previous frame").tap()
        expect(page.locator("#clock")).to_have_text("0:00.70 / 0:09.90")
        assert page.evaluate(BRIGHTNESS) == pytest.approx(14, abs=1.5)
        expect(page.locator("#labels span")).to_have_text(["Person 0", "Person 3"])
        bar = page.locator("#spans").bounding_box()
        mark = page.locator("#spans .doubtful").bounding_box()
        assert np.array([mark["x"] - bar["x"], mark["width"]]) / bar["width"] == pytest.approx([0.2, 0.2], abs=0.01)
        page.get_by_role("button", name="Play").tap()
        expect(page.locator("#frame-number")).not_to_have_text("Frame 7 / 99")
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]

    places = {n: np.array([0.3 * n - 1.5, 0.9, -6 - n % 2]) for n in range(10)}
    people = {n: ([0, 1], np.zeros((2, 52, 3)), place) for n, place in places.items()}
    crowd = Review(staged(body, np.arange(2.0), people, "crowd.mp4"), tmp_path / "none", None)
    with server_for(None, access=Access(port=server.port), takes=crowd):
        expect(page.locator("#title")).to_have_text("crowd.mp4")
        expect(page.locator("#clock")).to_contain_text("/ 0:01.00")
        expect(page.locator("#labels span")).to_have_count(10)
        expect(page.locator("#scene-labels span")).not_to_have_count(0)
        boxes = page.locator("#labels span").evaluate_all("all => all.map((one) => one.getBoundingClientRect())")
        for a, b in itertools.combinations(boxes, 2):
            assert a["right"] <= b["left"] or b["right"] <= a["left"] or abs(a["y"] - b["y"]) >= a["height"]
        views = page.locator("main").bounding_box()
        assert page.locator("#people").bounding_box()["y"] >= views["y"] + views["height"]
