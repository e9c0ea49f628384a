"""One body over time: flips, shape, smoothing and contacts."""
