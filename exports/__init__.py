"""Results in formats that other programs read, one file a format."""

from .exporting import export
from .registry import FORMATS

__all__ = ["FORMATS", "export"]
