"""What can be worked out from a fitted model, beyond its states."""
