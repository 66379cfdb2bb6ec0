"""The regime detector: its fit and its labels."""
