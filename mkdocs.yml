# For Zensical, which reads MkDocs' settings: tox -e docs
site_name: accel_pipelines
use_directory_urls: false
theme:
  font: false  # The site loads nothing from elsewhere.
  features: [content.code.copy, navigation.sections]
extra_css: [site.css]
nav:
  - index.md
  - Guides:
      - guides/pipeline.md
      - guides/files.md
      - guides/cluster.md
      - guides/docs-site.md
      - guides/apps.md
      - guides/models.md
      - guides/subtitles.md
      - guides/server.md
  - Reference:
      - reference/commands.md
      - reference/jobs.md
      - reference/flags.md
      - reference/formats.md
      - reference/documents.md
      - reference/strings.md
      - reference/text.md
      - reference/memory.md
      - reference/models.md
      - reference/speech.md
      - reference/server.md
      - reference/loading.md
      - reference/pipeline.md
      - reference/generation.md
      - reference/accelerators.md
      - reference/training.md
  - Background:
      - performance.md
      - stored-formats.md
      - design.md
