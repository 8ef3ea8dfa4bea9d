"""The mathematics, with no knowledge of the store."""
