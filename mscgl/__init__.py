"""Continual learning on multimodal graphs."""
