name: napari-spacetime
display_name: Spacetime
