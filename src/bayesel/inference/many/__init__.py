"""Work spread over processes or a cluster, through joblib."""
