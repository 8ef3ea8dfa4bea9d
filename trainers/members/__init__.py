"""The kinds of evidence that a task's model blends. `member` has the interface, and `table` the list."""
