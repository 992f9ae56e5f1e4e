"""From the files that teams have to rows of the event log."""
