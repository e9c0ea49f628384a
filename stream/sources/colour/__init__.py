"""The colours of video: how they are coded, and high dynamic range."""
