"""`ltr export`: what was learnt, as files for another engine."""
