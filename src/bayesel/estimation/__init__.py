"""`estimate`: the intervals, tests and regions that profiles give."""
