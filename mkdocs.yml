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
  - In napari:
      - tutorials/widgets.md
      - tutorials/teaching.md
      - tracking.md
      - tutorials/measuring.md
      - tutorials/annotation.md
      - scoring.md
  - Whole experiments:
      - command-line.md
      - tutorials/scripting.md
      - large-clips.md
  - Files:
      - files.md
      - saving.md
      - exports.md
      - format.md
  - Reference:
      - settings.md
      - measuring.md
      - glossary.md
      - reference.md
      - benchmarks.md
  - Methods:
      - methods/grouping.md
      - methods/teaching.md
      - The published grouping: methods/paper.md
      - methods/tracking.md
      - methods/measuring.md
      - methods/discovery.md
      - methods/energy.md
      - methods/follow.md
  - Contributing:
      - architecture.md
      - development.md
