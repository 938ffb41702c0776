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

hooks: [scripts/tables.py]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [scripts/methods.py]
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: {warn_missing_types: false}
            heading_level: 3
            show_root_heading: true
            show_root_full_path: true
            show_source: false
            show_bases: false
            separate_signature: true
            inherited_members: true
            members_order: source
            # What only the store and the widgets call.
            filters: ["!^_", "!^(kind|to_record|from_record|history|mark_edited|mark_saved|prepare|draw)$"]

nav:
  - index.md
  - Tutorials:
      - tutorials/teaching.md
      - tutorials/widgets.md
      - tutorials/measuring.md
      - tutorials/scripting.md
      - tutorials/annotation.md
  - Guides:
      - settings.md
      - tracking.md
      - measuring.md
      - scoring.md
      - files.md
      - exports.md
      - command-line.md
      - saving.md
      - large-clips.md
  - Reference:
      - glossary.md
      - reference.md
      - format.md
      - benchmarks.md
  - Methods:
      - methods/energy.md
      - methods/grouping.md
      - methods/teaching.md
      - The published grouping: methods/paper.md
      - methods/discovery.md
      - methods/tracking.md
      - methods/measuring.md
      - methods/follow.md
  - Contributing:
      - architecture.md
      - development.md
