"""Small data files, credited in README.md and loaded by ``hmmkit.datasets``."""
