"""Training loops, regularisers, the parameter store, baselines and metrics."""
