"""What a stored task does with rows."""
