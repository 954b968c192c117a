# Annotates pull requests, fails on errors, and feeds code scanning.
name: CoreTrace
on:
  pull_request:
  push:
    branches: [main]

jobs:
  analyse:
    runs-on: ubuntu-24.04
    permissions:
      actions: read
      contents: read
      security-events: write
    steps:
      - uses: actions/checkout@v4
      - run: cmake -S . -B build -DCMAKE_EXPORT_COMPILE_COMMANDS=ON
      - uses: OWNER/coretrace@main # The repository that you take CoreTrace from.
        with:
          compile-commands: build/compile_commands.json
          # baseline: coretrace-baseline.json
          html-file: artifacts/coretrace.html
          upload-sarif: "true"
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: coretrace
          path: artifacts/
