"""The dual problem on a matrix of moments. Nothing here knows of parameters."""
