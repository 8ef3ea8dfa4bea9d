"""Reading task folders."""
