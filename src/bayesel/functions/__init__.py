"""A user's NumPy, per-row and JAX functions, as moments and as log densities."""
