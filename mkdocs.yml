site_name: napari-spacetime
site_description: Segment video and time-lapses by how things behave

theme:
  name: readthedocs
  navigation_depth: 2
extra_css: [style.css]

markdown_extensions:
  - toc:
      permalink: true

validation:
  anchors: warn
