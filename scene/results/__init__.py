"""What livemesh finds: people in frames, the rows that hold them, and their file."""
