"""Between a source and the pipeline: which way up the picture is, and where it lies inside black bars."""
