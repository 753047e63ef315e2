"""Recognisers, the decision rule and the speaker bank. Knows nothing of asyncio or MQTT."""
