"""The napari contributions other than widgets: readers, writers and sample data."""
