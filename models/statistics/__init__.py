"""Sums over a task's rows, by class."""
