"""From users' containers to the rows that a model reads."""
