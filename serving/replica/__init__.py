"""A server that shares no disk with the workspace that trains."""
