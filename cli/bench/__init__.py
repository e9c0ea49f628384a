"""The commands that time livemesh, and the stand-in visitors that they and the tests use."""
