"""An index is a few immutable segments, each holding some documents with their postings, keywords and vectors."""
