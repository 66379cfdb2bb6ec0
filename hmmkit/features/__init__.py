"""Turning the steps of sequences into the rows of a design matrix."""
