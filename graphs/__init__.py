"""Readers, importers, splits, and the text and picture encoders."""
