"""Loaded-dice detection."""
