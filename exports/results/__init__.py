"""The result folder, and the jobs that fill it: a file's, and a live recording's."""
