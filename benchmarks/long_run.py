"""Time and memory for 3 and for 30 minutes: one video, repeated without encoding it again.

Usage: long_run.py VIDEO [FLAG...]    The flags are for `livemesh process`.
"""

import sys
import tempfile
from pathlib import Path

import av
from speed import LIVEMESH, measure


def repeated(video: Path, minutes: float, path: Path) -> Path:
    with av.open(video) as first, av.open(path, "w") as output:
        stream, offset = output.add_stream_from_template(first.streams.video[0]), 0
        while True:
            with av.open(video) as source:
                for packet in (packet for packet in source.demux(video=0) if packet.size):
                    packet.pts, packet.dts, packet.stream = packet.pts + offset, packet.dts + offset, stream
                    if packet.dts * packet.time_base >= 60 * minutes:
                        return path
                    output.mux(packet)
                offset += source.streams.video[0].duration


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for minutes in (3, 30):
            video = repeated(Path(sys.argv[1]), minutes, Path(scratch, f"{minutes}.mp4"))
            flags = "--out", video.with_suffix(""), "--no-overlay", *sys.argv[2:]
            seconds, megabytes, _ = measure([LIVEMESH, "process", video, *flags])
            print(f"{minutes} minutes: {seconds:.1f} s, {megabytes:.0f} MB", flush=True)
