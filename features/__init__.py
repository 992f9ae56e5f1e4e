"""The event log, click history, and each feature's one definition."""
