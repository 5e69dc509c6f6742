"""Finds modes, warms up and runs chains; estimates and evidence."""
