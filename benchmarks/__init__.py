"""Measurements that are too slow, or too sensitive to the machine, to be tests."""
