"""A run's answers over HTTP. It needs the extra `serve`."""
