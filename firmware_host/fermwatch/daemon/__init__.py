"""The running node: the core, joined to instruments, history and the broker."""
