"""Numbers, heights and times as people type them. What could mean two things is refused, with an example."""

import re
from argparse import ArgumentTypeError

_DECIMAL = r"(?:\d+(?:\.\d*|,\d\d?)?|\.\d+)"
"""A comma is a decimal mark only before one or two digits; before three it may mark thousands."""
_METRES_PER = {None: 1.0, "m": 1.0, "cm": 0.01, "mm": 0.001}
_INCH_M = 0.0254
_FEET_AND_INCHES = r"(\d)\s*(?:['\u2019\u2032]|ft)\s*(?:((?:1[01]|\d)(?:[.,]\d+)?)\s*(?:\"|''|\u201d|\u2033|in)?)?"


def number(text: str) -> float:
    try:
        return _decimal(text) if re.fullmatch(_DECIMAL, text.strip()) else float(text)
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not a number such as 60 or 1.5") from None


def rate(text: str) -> float:
    """Also as FFmpeg writes one: 30000/1001."""
    if fraction := re.fullmatch(r"(\d+)/([1-9]\d*)", text.strip()):
        return int(fraction[1]) / int(fraction[2])
    return number(text)


def heights(text: str) -> float | dict[int, float]:
    if "=" not in text:
        return _height_m(text)
    pairs = [pair.partition("=") for pair in re.split(r"[,;\s]+(?=\d+\s*=)", text.strip(" ,;"))]
    by_id = {int(track_id): _height_m(height) for track_id, _, height in pairs if track_id.strip().isdecimal()}
    if len(by_id) < len(pairs):
        raise ArgumentTypeError(f"{text!r} does not give each id one height, as 0=1.82,1=1.64 does")
    return by_id


def seconds(text: str) -> float:
    clock = re.fullmatch(r"(?:(\d+):(?=[0-5]?\d:))?(\d+):([0-5]?\d(?:[.,]\d+)?)", text.strip())
    if clock:
        return 3600 * int(clock[1] or 0) + 60 * int(clock[2]) + _decimal(clock[3])
    if plain := re.fullmatch(rf"({_DECIMAL})\s*s?", text.strip()):
        return _decimal(plain[1])
    kind = "is a timecode with frames, not" if re.fullmatch(r"(\d+[:;]){3}\d+", text.strip()) else "is not"
    raise ArgumentTypeError(f"{text!r} {kind} a time such as 90, 1:30 or 0:01:30.5")


def _height_m(text: str) -> float:
    typed = text.strip().lower()
    if metric := re.fullmatch(rf"({_DECIMAL})\s*([cm]?m)?", typed):
        return _decimal(metric[1]) * _METRES_PER[metric[2]]
    if imperial := re.fullmatch(_FEET_AND_INCHES, typed):
        return (12 * int(imperial[1]) + _decimal(imperial[2] or "0")) * _INCH_M
    raise ArgumentTypeError(f"{text!r} is not a height such as 1.82, 182cm or 5ft11")


def _decimal(text: str) -> float:
    return float(text.replace(",", "."))
