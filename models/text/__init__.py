"""Texts as hashed n-grams."""
