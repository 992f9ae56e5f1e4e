"""ltr's own features. To add one, write a generator in any file here and mark it `@feature`."""
