"""The operator's web pages: an MQTT client in a process of its own."""
