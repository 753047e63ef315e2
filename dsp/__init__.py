"""From samples to features. Knows nothing of speakers, asyncio or MQTT."""
