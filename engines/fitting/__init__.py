"""Fitting a body to points, by Gauss-Newton."""
