"""Experiments that run many chains."""
