"""The compiled log density: a prior, moments and a likelihood joined, and the evaluator that drives them."""
