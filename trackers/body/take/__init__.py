"""Fitting people's motion over a whole take, in the world."""
