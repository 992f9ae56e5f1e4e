"""From the event log to the rows that are learnt from."""
