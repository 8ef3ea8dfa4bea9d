"""One blend from the members' out-of-fold logits."""
