format: jb-book
root: book/index
parts:
  - caption: Ideas
    chapters:
      - file: book/nonlinear/introduction
      - file: notebooks/nonlinear-1-boundary
      - file: notebooks/nonlinear-2-gap
      - file: notebooks/nonlinear-3-selectivity
      - file: notebooks/nonlinear-4-code-length
      - file: notebooks/nonlinear-5-steering
      - file: book/nonlinear/summary
      - file: notebooks/primer
  - caption: Real models
    chapters:
      - file: notebooks/readability
      - file: notebooks/sentiment
      - file: notebooks/words
      - file: notebooks/interventions
      - file: notebooks/othello
      - file: notebooks/atlas
      - file: book/scorecard
  - caption: Your own model
    chapters:
      - file: notebooks/scan
      - file: notebooks/audit
      - file: notebooks/calibration
      - file: notebooks/regression
  - caption: Guide
    chapters:
      - file: book/guide/running
      - file: book/guide/parameters
      - file: book/guide/scan
      - file: book/guide/audit-tasks
      - file: book/guide/audit
      - file: book/guide/audit-splits
      - file: book/guide/audit-input
      - file: book/guide/chats
      - file: book/guide/probes
      - file: book/guide/monitors
      - file: book/guide/generalisation
      - file: book/guide/interventions
      - file: book/guide/steering
      - file: book/guide/features
      - file: book/guide/models
      - file: book/guide/data
      - file: book/guide/runs
      - file: book/guide/verifying
      - file: book/guide/cluster
      - file: book/guide/speed
      - file: book/guide/developing
  - caption: Reference
    chapters:
      - file: book/api
      - file: book/glossary
      - file: book/references
