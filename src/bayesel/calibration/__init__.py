"""Chooses the constants of the calibrated likelihood, from the maximum of the textbook one."""
