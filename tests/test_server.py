import asyncio
import gc
import io
import json
import os
import shutil
import ssl
import subprocess
import sys
import tempfile
import threading
import time
import zipfile
from contextlib import AsyncExitStack, closing

import aiohttp
import av
import cv2
import numpy as np
import psutil
import pytest
from aiortc import RTCConfiguration, RTCPeerConnection, RTCRtpSender
from aiortc.sdp import SessionDescription

from livemesh.cli.bench.client import connected, encoded
from livemesh.cli.commands.serve import serving
from livemesh.cli.flags import parser
from livemesh.stream import LivemeshError, Settings, track
from livemesh.viewers.warm_up import warm_up
from livemesh.viewers.web.access import Access, ice_server
from livemesh.viewers.web.broadcast import Broadcast
from livemesh.viewers.web.scratch import Scratch
from livemesh.viewers.web.stamp import stamped, unstamped

from .live import server_for, slowed, until


@pytest.fixture(scope="module")
def video(base_frames, models):
    warm_up(models, Settings())
    return encoded(base_frames + base_frames[::-1])


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Where visits keep their files."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path


async def call(method, url, ssl=True, **options):
    async with aiohttp.ClientSession() as http, http.request(method, url, ssl=ssl, **options) as response:
        return response.status, await response.read()


def status(url, **options):
    return asyncio.run(call("GET", url, **options))[0]


async def somebody(client):
    for _ in range(300):
        if (result := await client.next("result"))["people"]:
            return result
    raise AssertionError("nobody was found")


@pytest.mark.parametrize("scale", [1, 0.75, 0.25])
@pytest.mark.parametrize("number", [0, 1234, 4095])
def test_a_stamp_survives_scaling_and_compression(demo_frames, number, scale):
    sent = cv2.resize(stamped(demo_frames[0], number), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    picture, read = unstamped(cv2.imdecode(cv2.imencode(".jpg", sent, [cv2.IMWRITE_JPEG_QUALITY, 15])[1], 1))
    assert read == number
    assert len(picture) == pytest.approx(len(demo_frames[0]) * scale, abs=1)


@pytest.mark.parametrize("level", [0, 255])
def test_a_plain_picture_has_no_stamp(level):
    assert unstamped(np.full((90, 160, 3), level, np.uint8))[1] is None


def test_on_loopback_other_origins_and_host_names_are_refused(models):
    with server_for(models) as server:
        url = f"{server.urls[0]}api/setup"
        assert url.startswith("http://127.0.0.1:")
        assert status(url) == status(url, headers={"Origin": server.urls[0][:-1]}) == 200
        assert status(url, headers={"Host": "localhost:9000"}) == 200
        assert status(url, headers={"Origin": "http://other.test"}) == 403
        assert status(url, headers={"Host": "other.test"}) == 403
        assert status(f"{server.urls[0]}..%2Fserver.py") == 404
        assert json.loads(asyncio.run(call("GET", url))[1])["ice_servers"] == []


def test_any_other_host_gets_https_a_token_and_a_qr_code(models, capsys, tmp_path):
    options = parser().parse_args(["serve", "--host", "127.0.0.2", "--port", "0", "--takes", str(tmp_path)])
    with serving(options, models) as server:
        page, token = server.urls[0].split("#")
        printed = capsys.readouterr().out
        assert page.startswith("https://127.0.0.2:")
        assert server.urls[0] in printed
        assert "█" in printed
        assert f"Takes are kept in {tmp_path}, for 24 hours" in printed
        assert status(f"{page}api/setup?{token}", ssl=False) == 200
        for path in ("setup", "body", "socket", "setup?token=é"):
            assert status(f"{page}api/{path}", ssl=False) == 403
        assert status(f"{page.replace('https', 'http')}api/setup?{token}") == 426
        with pytest.raises(ssl.SSLCertVerificationError):
            status(page)
    assert Access().token != Access().token


def test_ice_servers_are_read_and_checked():
    turn = ice_server("turn:ann:p%40ss@relay.test:3478")
    assert (turn.urls, turn.username, turn.credential) == ("turn:relay.test:3478", "ann", "p@ss")
    for bad in ("relay.test", "turn:relay.test", "http://relay.test"):
        with pytest.raises(LivemeshError, match="--ice takes"):
            ice_server(bad)


def test_h264_gets_the_start_bitrate_too(models):
    async def main(url):
        peer = RTCPeerConnection(RTCConfiguration([]))
        codecs = sorted(RTCRtpSender.getCapabilities("video").codecs, key=lambda codec: "H264" not in codec.mimeType)
        peer.addTransceiver("video", "sendonly").setCodecPreferences(codecs)  # In Safari's order.
        peer.createDataChannel("livemesh")
        answer = await call("POST", f"{url}api/offer", data=(await peer.createOffer()).sdp)
        await peer.close()
        return json.loads(answer[1])["sdp"]

    with server_for(models) as server:
        sdp = asyncio.run(main(server.urls[0]))
    codecs = [codec for codec in SessionDescription.parse(sdp).media[0].rtp.codecs if codec.name != "rtx"]
    assert [codec.name for codec in codecs] == ["H264", "H264", "VP8"]
    assert all(codec.parameters["x-google-start-bitrate"] == "2500" for codec in codecs)
    assert "profile-level-id" in codecs[0].parameters
    assert all(sdp.count(f"a=fmtp:{codec.payloadType} ") == 1 for codec in codecs)


def test_each_limit_is_refused_in_words(models, video, scratch):
    async def main(url):
        assert (await call("POST", f"{url}api/offer", data=b"x" * 5000))[0] == 413
        assert (await call("POST", f"{url}api/offer", data=b"hello"))[0] == 400
        await asyncio.to_thread(until, lambda: not server.routes.visits)
        async with connected(url, query="mode=upload") as client:
            upload = f"{url}api/visits/{(await client.next('hello'))['visit']}/upload"
            with pytest.raises(LivemeshError, match="full: it takes 1 at once"):
                await connected(url, video).__aenter__()
            assert b"at most 1 MB" in (await call("PUT", upload, data=io.BytesIO(bytes(2**20 + 1))))[1]
            assert b"not a video" in (await call("PUT", upload, data=b"ffconcat version 1.0\nfile other.mp4\n"))[1]
            client.channel.send("x" * 5000)
            with pytest.raises(LivemeshError, match="at most 4 KB"):
                await client.next("result")
        await asyncio.to_thread(until, lambda: not server.routes.visits)
        async with connected(url, video) as client:
            with pytest.raises(LivemeshError, match=r"at most 0\.1 megapixels"):
                await client.next("result")

    with server_for(models, sessions=1, message_bytes=4096, upload_bytes=2**20, frame_px=100_000) as server:
        asyncio.run(main(server.urls[0]))
    assert not any(scratch.iterdir())


def test_sessions_share_nothing_and_a_recording_comes_as_a_zip(models, video, scratch):
    async def main(url):
        async with connected(url, video) as one, connected(url, video) as other:
            visits = [f"{url}api/visits/{(await client.next('hello'))['visit']}" for client in (one, other)]
            assert [(await somebody(client))["people"][0]["id"] for client in (one, other)] == [0, 0]
            one.channel.send('{"type": "record", "on": true}')
            one.channel.send('{"type": "ping"}')
            await one.next("pong")
            for _ in range(3):
                await one.next("result")
            one.channel.send('{"type": "record", "on": false}')
            frames = (await one.next("recorded"))["frames"]
            files = zipfile.ZipFile(io.BytesIO((await call("GET", f"{visits[0]}/recording"))[1]))
            assert sorted(files.namelist()) == ["motion.npz", "overlay.mp4", "summary.json"]
            assert len(np.load(files.open("motion.npz"))["frame_time_s"]) == frames > 0
            assert (await call("GET", f"{visits[1]}/recording"))[0] == 404
            await call("DELETE", visits[0])
            assert (await call("GET", f"{visits[0]}/recording"))[0] == 404
            assert not any(scratch.iterdir())

    with server_for(models) as server:
        asyncio.run(main(server.urls[0]))


def test_ids_and_depth_hold_when_the_sender_changes_resolution(models, base_frames):
    video = encoded(base_frames) + encoded([cv2.resize(frame, (300, 300)) for frame in base_frames[::-1]])

    async def main(url):
        async with connected(url, video) as client:
            results = [await somebody(client)]
            while [result["camera"]["size"][0] for result in results[-2:]] != [400, 300]:
                results.append(await somebody(client))
            return results[-2:]

    with server_for(models, Settings(fov_deg=25)) as server:
        before, after = asyncio.run(main(server.urls[0]))
    assert after["camera"]["K"][0][0] == pytest.approx(0.75 * before["camera"]["K"][0][0])
    assert after["people"][0]["id"] == before["people"][0]["id"]
    assert after["people"][0]["distance_m"] == pytest.approx(before["people"][0]["distance_m"], rel=0.1)


def test_every_watcher_gets_frames_stamped_like_their_results(models, base):
    results = list(track(base, Settings(causal=True), models))

    async def watch(client):
        frame = await client.peer.getReceivers()[0].track.recv()
        picture, stamp = unstamped(av.VideoFrame.to_ndarray(frame, format="rgb24"))
        while (message := await client.next("result"))["stamp"] != stamp:
            pass
        errors = [abs(picture.astype(int) - result.image).mean() for result in results]
        assert np.argmin(errors) == message["frame"]

    async def main(url):
        async with AsyncExitStack() as stack:
            clients = [await stack.enter_async_context(connected(url)) for _ in range(3)]
            watching = asyncio.gather(*map(watch, clients))
            for result in results * 30:
                broadcast(result)
                if (await asyncio.wait([watching], timeout=0.05))[0]:
                    break
            watching.result()

    with closing(Broadcast("base")) as broadcast, server_for(models, broadcast=broadcast) as server:
        asyncio.run(main(server.urls[0]))


def memory_mb():
    gc.collect()
    return psutil.Process().memory_info().rss / 2**20


def test_delay_and_memory_stay_flat_for_a_minute_with_a_slow_model(models, video):
    async def main(url):
        lags_s, used_mb = [], []
        async with connected(url, video) as client:
            await somebody(client)
            for _ in range(6):
                lags_s.append([])
                end_s = time.perf_counter() + 10
                while time.perf_counter() < end_s:
                    result = await client.next("result")
                    lags_s[-1].append(time.perf_counter() - result["time_s"])
                used_mb.append(memory_mb())
        return [np.median(lags) for lags in lags_s], used_mb

    with server_for(slowed(models, 0.1)) as server:
        lags_s, used_mb = asyncio.run(main(server.urls[0]))
    # A queue would have gathered 40 seconds and 300 MB.
    assert lags_s[-1] - lags_s[0] < 0.25
    assert used_mb[-1] - used_mb[1] < 30


def test_a_killed_server_leaves_no_upload(scratch):
    program = (
        "from livemesh.viewers.web.scratch import Scratch; kept = Scratch(); print(kept.path, flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": os.environ | {"TMPDIR": str(scratch)}}
    with subprocess.Popen([sys.executable, "-c", program], text=True, **pipes) as server:
        (scratch / server.stdout.readline().strip() / "overlay.mp4").write_text("a visitor")
        assert any(scratch.iterdir())
        server.kill()
    until(lambda: not any(scratch.iterdir()))


def test_a_server_deletes_what_a_power_cut_left_and_nothing_in_use(models, scratch):
    with closing(Scratch()) as held:
        shutil.copytree(held.path, f"{held.path}-left")
        (scratch / "livemesh-visit-notes").mkdir()
        with server_for(models):
            assert set(scratch.iterdir()) == {held.path, scratch / "livemesh-visit-notes"}


def test_a_hundred_visitors_leave_nothing_behind(models, video, scratch):
    wall = encoded([np.full((48, 64, 3), 120, np.uint8)] * 5)

    async def visit(url, number):
        async with connected(url, wall if number % 10 else video) as client:
            await client.next("result")
            if number % 10 == 0:
                client.channel.send('{"type": "record", "on": true}')
                await client.next("result")
            if number % 4 == 0:  # Pull the cable: no goodbye can be sent.
                await client.peer.sctp.transport.transport.stop()

    async def crowd(url, count):
        for first in range(0, count, 4):
            await asyncio.gather(*(visit(url, number) for number in range(first, first + 4)))

    def left_after(count):
        asyncio.run(crowd(server.urls[0], count))
        until(lambda: not server.routes.visits and not server.routes.studio.jobs)
        threads = [thread for thread in threading.enumerate() if not thread.name.startswith("asyncio_")]  # A pool.
        process, used_mb = psutil.Process(), memory_mb()
        return len(threads), process.num_threads() - threading.active_count(), process.num_fds(), used_mb

    with server_for(models, sessions=100, silence_s=2) as server:
        *before, before_mb = left_after(20)
        *after, after_mb = left_after(100)
    assert (np.array(after) <= before).all()
    assert after_mb - before_mb < 80  # The allocator keeps some of what is freed.
    assert not any(scratch.iterdir())
