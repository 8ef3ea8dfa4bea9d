"""The verbs of the Python API, one to a file."""
