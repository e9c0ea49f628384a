"""Making and reading small media files."""

import itertools
from fractions import Fraction

import av
import numpy as np


def read_frames(path, start=0, stop=None, size=(None, None)):
    with av.open(str(path)) as container:
        frames = itertools.islice(container.decode(video=0), start, stop)
        return [frame.reformat(*size, "rgb24").to_ndarray() for frame in frames]


def write_video(path, frames, times_s=None, codec="libx264", pix_fmt="yuv420p", prepare=None, sound_s=None, **opening):
    """`prepare` is given the video stream. `sound_s` is when a beep starts, in an otherwise silent track."""
    times_s = np.arange(len(frames)) / 30 if times_s is None else times_s
    tick = Fraction(1, 6000)
    with av.open(f"file:{path}", "w", **opening) as container:
        options = {"crf": "14", "preset": "ultrafast"} if codec.startswith("libx") else {}
        stream = container.add_stream(codec, 30, options, time_base=tick, bit_rate=0 if options else 4_000_000)
        stream.height, stream.width = frames[0].shape[:2]
        stream.pix_fmt = pix_fmt
        if prepare:
            prepare(stream)
        if sound_s is not None:
            write_sound(container, times_s[-1], sound_s)
        for image, time_s in zip(frames, times_s, strict=True):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "rgb24")
            frame.pts, frame.time_base = round(time_s / tick), tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def write_sound(container, duration_s, beep_s, rate=44_100, layout="mono"):
    stream = container.add_stream("aac", rate, layout=layout)
    times_s = np.arange(int(duration_s * rate)) / rate
    samples = (0.5 * np.sin(2000 * times_s) * (times_s >= beep_s)).astype(np.float32)
    frame = av.AudioFrame.from_ndarray(samples[None], "fltp", "mono")
    frame.sample_rate, frame.pts, frame.time_base = rate, 0, Fraction(1, rate)
    container.mux([*stream.encode(frame), *stream.encode(None)])


def beep_s(path):
    with av.open(str(path)) as container:
        for frame in container.decode(audio=0):
            if (loud := np.flatnonzero(abs(frame.to_ndarray()[0]) > 0.15)).size:
                return frame.time + loud[0] / frame.sample_rate
    return None


def centred(keypoints3d):
    return keypoints3d - keypoints3d[..., 11:13, :].mean(-2, keepdims=True)


def pose_gap_m(one, other):
    """The mean distance between two sets of rows' keypoints, about their hips."""
    return np.linalg.norm(centred(one["keypoints3d"]) - centred(other["keypoints3d"]), axis=-1).mean()
