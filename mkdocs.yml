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

hooks: [scripts/reference.py]

nav:
  - index.md
  - Tutorials:
      - tutorials/widgets.md
      - tutorials/measuring.md
      - tutorials/scripting.md
      - tutorials/annotation.md
  - Guides:
      - settings.md
      - measuring.md
      - scoring.md
      - files.md
      - exports.md
      - command-line.md
      - saving.md
      - large-clips.md
  - Reference:
      - reference.md
      - format.md
      - benchmarks.md
  - Methods:
      - methods/energy.md
      - methods/grouping.md
      - methods/discovery.md
      - methods/measuring.md
      - methods/follow.md
  - Contributing:
      - architecture.md
      - development.md
