"""Following people in the picture: search, association and appearance."""
