"""Real parts for the tests: processes, brokers and speech."""
