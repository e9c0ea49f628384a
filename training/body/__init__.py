"""Baking the open body, and the points that are regressed from it."""
