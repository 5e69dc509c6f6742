"""Fits the default sampler's proposal."""
