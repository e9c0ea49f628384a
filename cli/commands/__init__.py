"""The commands that make, change and show results; a module each."""
