"""The parts of `report.html`, which `formats.report` puts in order."""
