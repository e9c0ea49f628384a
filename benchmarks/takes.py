"""A take beside `livemesh process` on the same video: whether their motion is equal, and how long each takes.

    python benchmarks/takes.py VIDEO...

A take is timed from its first byte to its being ready, on a running server. `process` is timed as a whole command,
and also by what it reports, which leaves out starting Python. Last, a live session's rate is measured beside a job.
"""

import asyncio
import re
import secrets
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import aiohttp
import numpy as np

from livemesh.cli.bench.client import connected, encoded
from livemesh.cli.bench.live import _walk
from livemesh.stream import Models, load
from livemesh.viewers.web.access import confine_webrtc
from livemesh.viewers.web.takes.routes import MAX_PIECE_BYTES

LIVEMESH = Path(sys.executable).with_name("livemesh")
RUNS = 3
LIVE_S = 4.0


async def upload(http, video):
    take = f"/api/takes/{secrets.token_hex(8)}"
    data = video.read_bytes()
    for offset in range(0, len(data), MAX_PIECE_BYTES):
        piece = data[offset : offset + MAX_PIECE_BYTES]
        await http.put(f"{take}/footage", params={"name": video.name, "offset": offset}, data=piece)
    await http.post(f"{take}/end")
    return take


async def is_solving(http):
    return (await (await http.get("/api/takes")).json())["takes"][0]["state"] == "waiting"


async def seconds_until_ready(http, request):
    start_s = time.perf_counter()
    answer = await request
    while await is_solving(http):
        await asyncio.sleep(0.05)
    return time.perf_counter() - start_s, answer


async def compare(http, video, folder):
    runs = []
    for _ in range(RUNS):
        start_s = time.perf_counter()
        command = [LIVEMESH, "process", video, "--out", tempfile.mkdtemp(dir=folder)]
        report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        process_s = time.perf_counter() - start_s
        take_s, take = await seconds_until_ready(http, upload(http, video))
        theirs, ours = load(command[-1]), load(max((folder / "takes").iterdir()))
        is_equal = all(np.array_equal(theirs.rows[name], ours.rows[name]) for name in ours.rows.dtype.names)
        choices = {"parts": [], "heights_m": {int(ours.rows["track_id"][0]): 1.7}}
        height_s, _ = await seconds_until_ready(http, http.post(f"{take}/solve", json=choices))
        runs.append((process_s, float(re.search(r"in ([\d.]+) s", report)[1]), take_s, height_s, is_equal))
    *times_s, equal = zip(*runs, strict=True)
    figures = "process {:.1f} s ({:.1f} reported), take {:.1f} s, new height {:.1f} s"
    print(f"{video}: {figures.format(*map(statistics.median, times_s))}; equal: {all(equal)}", flush=True)


async def live_rate(client):
    while not client.messages.empty():
        client.messages.get_nowait()
    end_s = time.perf_counter() + LIVE_S
    count = 0
    while await client.next("result") and time.perf_counter() < end_s:
        count += 1
    return count / LIVE_S


async def main(url, videos, folder):
    async with aiohttp.ClientSession(url, cookie_jar=aiohttp.CookieJar(unsafe=True), raise_for_status=True) as http:
        await http.get("/api/setup")
        for video in videos:
            await compare(http, video, folder)
        confine_webrtc("127.0.0.1")
        async with connected(url, encoded(_walk(Models()))) as client:
            await live_rate(client)
            alone = await live_rate(client)
            await upload(http, videos[0])
            beside = await live_rate(client)
            assert await is_solving(http), "the first video is too short"
        print(f"Live results a second: {alone:.1f} alone, {beside:.1f} beside a job")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        serve = [LIVEMESH, "serve", "--port", "0", "--no-open", "--takes", Path(scratch, "takes")]
        with subprocess.Popen(serve, stdout=subprocess.PIPE, text=True) as server:
            try:
                address = next(line.strip() for line in server.stdout if "http://" in line)
                asyncio.run(main(address, [Path(name) for name in sys.argv[1:]], Path(scratch)))
            finally:
                server.terminate()
