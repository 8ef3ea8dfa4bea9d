"""A graph in memory, with what is known of its nodes."""
