"""Compiled models that need no moment function: means, and regressions from a formula."""
