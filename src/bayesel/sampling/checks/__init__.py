"""Checks of a run that need its target."""
