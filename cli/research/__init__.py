"""The commands that train, fit labels and evaluate."""
