"""All that imports Ray: start-up, Tune adapters, the store actor and resources."""
