"""The maxima of a likelihood, and its profiles with some parameters held."""
