"""Markov transitions on a log density. Nothing here knows of empirical likelihood."""
