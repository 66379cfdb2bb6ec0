"""The command's analysis of a series, as a summary, CSV, JSON or a report."""
