"""Setting a node up: a first config, a trial of it, and calibrating its probes."""
