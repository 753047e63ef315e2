"""The engine, which takes many streams from bytes to decisions in a few large calls."""
