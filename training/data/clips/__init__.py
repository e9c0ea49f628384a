"""Rendered clips, and the examples that the head and the lifter learn from."""
