"""The folders that commands write: their settings, locks, plans and results."""
