"""Builds the shipped model from a corpus. The daemon never imports it."""
