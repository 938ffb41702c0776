site_name: napari-spacetime
site_description: Segment video and time-lapses by how things behave

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

validation:
  anchors: warn
