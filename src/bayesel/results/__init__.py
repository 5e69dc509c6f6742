"""Fits and what is made from their arrays: diagnostics, plots, reports and files."""
