"""Turns functions, formulas and priors into compiled targets."""
