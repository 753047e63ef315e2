"""Thin commands, and the demo."""
