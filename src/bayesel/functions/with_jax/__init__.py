"""Moments, priors and densities that are written with ``jax.numpy``."""
