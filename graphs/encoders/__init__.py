"""From raw inputs to features."""
