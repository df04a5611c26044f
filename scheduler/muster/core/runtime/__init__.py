"""Time, tasks and calls: what the rest of the core runs on."""
