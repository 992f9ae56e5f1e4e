"""OpenSearch or Elasticsearch as the index."""
