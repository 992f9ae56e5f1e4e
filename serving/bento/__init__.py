"""A Bento: ltr's code, a workspace's converted models, and pinned requirements for serving alone."""
