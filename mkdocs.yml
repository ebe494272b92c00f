site_name: jaxsolvers
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
markdown_extensions: [tables, pymdownx.superfences, pymdownx.highlight]
validation:
  anchors: warn
  omitted_files: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options: {show_root_heading: true, show_source: false, show_bases: false, merge_init_into_class: true}
nav:
  - index.md
  - Tomography: [tomography.md, surface-waves.md, interfaces.md, errors.md, figures.md, formats.md, command-line.md, tomoatt.md, moving.md]
  - Solvers: [eikonal.md, later-arrivals.md, sweeps.md, dispersion.md, darcy.md, hydro.md, spiral.md]
  - Shared parts: [failures.md, boundaries.md, building-blocks.md, indexing.md, devices.md]
  - Reference: [performance.md, api.md, architecture.md]
