"""From models to stored weights that answer."""
