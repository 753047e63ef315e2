"""The asyncio service: feeds, streams, the tick and publishing."""
