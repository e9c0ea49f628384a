"""The Open3D window, which runs in a process of its own."""
