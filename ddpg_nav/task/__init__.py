"""Private. The navigation task, written once over batches of robots."""
