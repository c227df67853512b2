"""Real parts for tests and benchmarks: Mosquitto, the commands, the daemon."""
