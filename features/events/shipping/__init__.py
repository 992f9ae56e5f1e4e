"""How replicas' events reach the workspace that trains: a local spool, UBI indexes on the cluster, then the log."""
