"""Audio as it arrives: wire formats, channels and files."""
