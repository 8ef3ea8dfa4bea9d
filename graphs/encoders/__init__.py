"""From texts and pictures to features."""
