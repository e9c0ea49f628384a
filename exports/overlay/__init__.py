"""Meshes drawn over the footage that they came from."""
