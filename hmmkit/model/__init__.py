"""Declared parameters, what follows from them, and a chain with an emission."""
