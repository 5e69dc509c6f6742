"""The ``bayesel`` command."""
