"""Collections of small labelled graphs."""
