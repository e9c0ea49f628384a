"""Takes: what visitors upload or record, kept on disk, solved offline, reviewed and downloaded."""
