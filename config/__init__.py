"""Settings, topics and message schemas."""
