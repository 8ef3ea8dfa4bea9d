"""The search for one task's architecture."""
