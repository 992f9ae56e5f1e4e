"""From events to a judged, tracked model."""
