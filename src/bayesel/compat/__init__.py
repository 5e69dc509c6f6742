"""Interfaces that match those of other packages."""
