# `make docs` builds the manual into build/site. A broken link or anchor, or a page that is not listed here, fails it.
site_name: muster
docs_dir: ..
site_dir: ../../build/site
exclude_docs: |
  /site/**
  !/site/extra.css
use_directory_urls: false  # so that the site also opens from a folder
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

hooks: [outside_files.py, generated_pages.py]

theme:
  name: readthedocs
  highlightjs: false  # it would come from a third party's server
  navigation_depth: 2
extra_css: [site/extra.css]

markdown_extensions:
  - codehilite: {noclasses: true, guess_lang: false}
  - toc: {permalink: true}

nav:
  - Overview: index.md
  - Start: [tutorial.md, coming-from.md, sandbox.md, benchmarks.md]
  - For researchers:
      - researchers.md
      - jobs.md
      - gangs.md
      - operators.md
      - workloads.md
      - dialects.md
      - scavengers.md
      - preemption.md
      - topology.md
      - placement.md
      - devices.md
      - volumes.md
      - troubleshooting.md
      - simulate.md
  - For admins:
      - admins.md
      - install.md
      - migration.md
      - quotas.md
      - usage.md
      - reservations.md
      - autoscalers.md
      - defrag.md
      - bad-nodes.md
      - image-retention.md
      - operations.md
      - live-page.md
      - high-availability.md
  - For developers: [plugins.md, architecture.md, development.md]
  - Reference:
      - All names: reference.md
      - generated/commands.md
      - generated/objects.md
      - kubeconfig.md
      - glossary.md
