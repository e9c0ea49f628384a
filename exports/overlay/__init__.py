"""Meshes, skeletons and angles, drawn over the footage that they came from."""

LAYERS = ("mesh", "skeleton", "angles", "side")
"""What `--draw` chooses from, in the order of drawing."""
USUAL_LAYERS = ("mesh",)
