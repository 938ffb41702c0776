name: napari-spacetime
display_name: Spacetime
visibility: public
categories: [Segmentation, Annotation, Image Processing, IO, Measurement]

contributions:
  commands:
    - id: napari-spacetime.energy
      title: Spacetime energy
      python_name: napari_spacetime.widgets.energy:EnergyWidget
    - id: napari-spacetime.grouping
      title: Group by behaviour
      python_name: napari_spacetime.widgets.grouping:GroupingWidget
    - id: napari-spacetime.discovery
      title: Discover objects
      python_name: napari_spacetime.widgets.discovery:DiscoveryWidget
    - id: napari-spacetime.tracking
      title: Track cells and animals
      python_name: napari_spacetime.widgets.tracking:TrackingWidget
    - id: napari-spacetime.measure
      title: Measure beats, flow and tracks
      python_name: napari_spacetime.widgets.measure:MeasureWidget
    - id: napari-spacetime.annotate
      title: Annotate video
      python_name: napari_spacetime.widgets.annotate.widget:AnnotateWidget
    - id: napari-spacetime.score
      title: Score against truth
      python_name: napari_spacetime.widgets.score:ScoreWidget
    - id: napari-spacetime.read
      title: Open a clip or a saved result
      python_name: napari_spacetime.plugin.reader:get_reader
    - id: napari-spacetime.write
      title: Save results
      python_name: napari_spacetime.plugin.writer:write_layers
    - id: napari-spacetime.sample_garden
      title: Open the scene garden
      python_name: napari_spacetime.plugin.samples:garden
    - id: napari-spacetime.sample_cilia
      title: Open the scene cilia
      python_name: napari_spacetime.plugin.samples:cilia
    - id: napari-spacetime.sample_nuclei
      title: Open the scene nuclei
      python_name: napari_spacetime.plugin.samples:nuclei
    - id: napari-spacetime.sample_heartbeat
      title: Open the scene heartbeat
      python_name: napari_spacetime.plugin.samples:heartbeat
    - id: napari-spacetime.sample_calcium
      title: Open the scene calcium
      python_name: napari_spacetime.plugin.samples:calcium
    - id: napari-spacetime.sample_flounder
      title: Open the scene flounder
      python_name: napari_spacetime.plugin.samples:flounder
    - id: napari-spacetime.sample_currents
      title: Open the scene currents
      python_name: napari_spacetime.plugin.samples:currents
    - id: napari-spacetime.sample_turntable
      title: Open the scene turntable
      python_name: napari_spacetime.plugin.samples:turntable
    - id: napari-spacetime.sample_three_structures
      title: Open the scene three_structures
      python_name: napari_spacetime.plugin.samples:three_structures
    - id: napari-spacetime.sample_room
      title: Open the scene room
      python_name: napari_spacetime.plugin.samples:room
    - id: napari-spacetime.sample_desk
      title: Open the scene desk
      python_name: napari_spacetime.plugin.samples:desk
    - id: napari-spacetime.sample_settling_cells
      title: Open the scene settling_cells
      python_name: napari_spacetime.plugin.samples:settling_cells

  widgets:
    - {command: napari-spacetime.energy, display_name: Energy, tabify: true}
    - {command: napari-spacetime.grouping, display_name: Grouping, tabify: true}
    - {command: napari-spacetime.discovery, display_name: Discovery, tabify: true}
    - {command: napari-spacetime.tracking, display_name: Track cells, tabify: true}
    - {command: napari-spacetime.measure, display_name: Measure, tabify: true}
    - {command: napari-spacetime.annotate, display_name: Annotate, tabify: true}
    - {command: napari-spacetime.score, display_name: Score, tabify: true}

  menus:
    napari/layers/filter:
      - command: napari-spacetime.energy
    napari/layers/segment:
      - command: napari-spacetime.grouping
      - command: napari-spacetime.discovery
    napari/layers/track:
      - command: napari-spacetime.tracking
    napari/layers/annotate:
      - command: napari-spacetime.annotate
    napari/layers/measure:
      - command: napari-spacetime.measure
      - command: napari-spacetime.score

  readers:
    - command: napari-spacetime.read
      accepts_directories: true
      filename_patterns:
        ["*.mp4", "*.m4v", "*.mov", "*.avi", "*.mkv", "*.webm", "*.gif", "*.mpg", "*.mpeg", "*.mts", "*.wmv",
         "*.ts", "*.m2ts", "*.flv", "*.3gp", "*.ogv", "*.mxf", "*.y4m",
         "*.tif", "*.tiff", "*.btf", "*.tf8", "*.lsm", "*.stk",
         "*.nd2", "*.czi", "*.lif", "*.h5", "*.hdf5", "*.nwb", "*.mat", "*.ims", "*.npy", "*.zarr"]

  writers:
    - command: napari-spacetime.write
      display_name: results with their tables
      layer_types: ["image*", "labels*", "vectors*", "tracks*"]
      filename_extensions: [.ome.zarr, .zarr]

  sample_data:
    - command: napari-spacetime.sample_garden
      key: garden
      display_name: "Garden: six kinds of region"
    - command: napari-spacetime.sample_cilia
      key: cilia
      display_name: "Cilia: a beating fringe"
    - command: napari-spacetime.sample_nuclei
      key: nuclei
      display_name: "Nuclei: crawling cells"
    - command: napari-spacetime.sample_heartbeat
      key: heartbeat
      display_name: "Heartbeat: a twitching tissue"
    - command: napari-spacetime.sample_calcium
      key: calcium
      display_name: "Calcium: flashing neurons"
    - command: napari-spacetime.sample_flounder
      key: flounder
      display_name: "Flounder: camouflage broken by motion"
    - command: napari-spacetime.sample_currents
      key: currents
      display_name: "Currents: alike but for their flow"
    - command: napari-spacetime.sample_turntable
      key: turntable
      display_name: "Turntable: smoothly varying motion"
    - command: napari-spacetime.sample_three_structures
      key: three_structures
      display_name: "Three structures: motion, scintillation, transparency"
    - command: napari-spacetime.sample_room
      key: room
      display_name: "Room: furniture that hides other furniture"
    - command: napari-spacetime.sample_desk
      key: desk
      display_name: "Desk: things put down and taken away"
    - command: napari-spacetime.sample_settling_cells
      key: settling_cells
      display_name: "Settling cells: arrivals and departures"
