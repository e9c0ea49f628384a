"""Results in formats that other programs read, one file a format."""

from .registry import FORMATS, export

__all__ = ["FORMATS", "export"]
