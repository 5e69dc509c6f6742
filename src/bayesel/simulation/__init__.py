"""Studies that run many chains: `coverage` and `proposal_study`."""
