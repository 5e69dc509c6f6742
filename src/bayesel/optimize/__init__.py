"""Finds a target's support and its modes."""
