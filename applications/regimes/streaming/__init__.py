"""Going on from where a run stopped, one date or one file at a time."""
