"""Fitting a model: EM, its starts, and the places where the data can be."""
