"""Putting a motion on a rigged character: its file, its bones, the retargeting, and its face."""
