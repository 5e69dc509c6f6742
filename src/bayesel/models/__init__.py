"""`Model` and `Density`, with their priors and the options about rows."""
