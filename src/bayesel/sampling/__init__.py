"""`sample`: chooses a sampler, runs the chains and checks them."""
