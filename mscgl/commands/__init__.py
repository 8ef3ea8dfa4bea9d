"""The verbs, one to a file. `mscgl` exports them, and `mscgl.cli` gives each its command."""
