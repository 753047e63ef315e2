"""The daemon's side of MQTT: its connection, what it publishes, and the commands that it takes."""
