"""What has been trained, what is live, and whether all is well."""
