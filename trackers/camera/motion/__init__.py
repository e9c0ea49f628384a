"""How the camera moves: the corners that show it, its turning, and its travel in metres."""
