"""From frames to observations. All that needs pixels happens here."""
