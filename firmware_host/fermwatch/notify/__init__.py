"""Pages people about alarms, and about nodes that have gone quiet."""
