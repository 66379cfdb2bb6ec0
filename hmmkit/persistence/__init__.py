"""The saved format, its migrations, safe loading and atomic writes."""
