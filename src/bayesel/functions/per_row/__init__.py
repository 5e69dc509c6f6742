"""Moments from a function of one row, in Python or compiled by Numba."""
