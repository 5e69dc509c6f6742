"""Tables: reading them from files, and checking their columns."""
