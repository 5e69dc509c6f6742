"""The maximum of the likelihood, and the intervals, tests and regions of its profiles."""
