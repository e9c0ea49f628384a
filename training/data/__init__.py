"""Training data: motion capture, rendered people, panoramas and label files."""
