"""ltr's own routes, and who may call them."""
