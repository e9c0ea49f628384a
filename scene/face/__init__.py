"""The face: the names of its expressions, and the shapes that they give the open body."""
