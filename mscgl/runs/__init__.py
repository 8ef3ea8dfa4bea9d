"""What the verbs do in a run folder."""
