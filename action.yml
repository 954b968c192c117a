name: CoreTrace
description: Finds bugs in C and C++, annotates the pull request, and fails on new findings
branding:
  icon: shield
  color: blue

inputs:
  compile-commands:
    description: The compile database, or its folder. By default it is looked for.
  inputs-from-git-fallback:
    description: Without a compile database, analyse the sources that git tracks.
    default: "true"
  analysis-profile:
    description: "`full` or `fast`."
    default: full
  resource-model:
    description: A resource model to add to the shipped models. `default` adds none.
    default: default
  resource-cache-memory-only:
    description: Keep no cache between runs.
    default: "false"
  fail-on:
    description: "`error`, `warning` or `none`. An incomplete analysis always fails."
    default: error
  baseline:
    description: A file from `--write-baseline`. Only findings that it does not hold are reported.
  changed-since:
    description: A git revision that the checkout holds. Only findings that it does not have are reported.
  rules:
    description: The value of `--rules`.
  extra-args:
    description: More flags. Quotes group words; nothing is expanded.
  sarif-file:
    description: Where to write SARIF. Empty for none.
    default: artifacts/coretrace.sarif
  json-file:
    description: Where to write JSON.
  html-file:
    description: Where to write the HTML page.
  upload-sarif:
    description: "Send the SARIF to code scanning. It needs `security-events: write`, and in a private repository `actions: read`."
    default: "false"
  category:
    description: Tells this analysis from others of the same commit in code scanning.
    default: coretrace
  driver:
    description: An installed `coretrace-driver`. By default the action builds its own, and caches it.

outputs:
  exit-code:
    description: 0 clean, 1 bad configuration, 2 findings, 3 incomplete.
    value: ${{ steps.analyse.outputs.exit-code }}

runs:
  using: composite
  steps:
    - name: Install clang
      id: prepare
      shell: bash
      env:
        INPUT_DRIVER: ${{ inputs.driver }}
      run: '"$GITHUB_ACTION_PATH/.ci/action/install" prepare'

    - name: Restore CoreTrace
      id: restore
      if: inputs.driver == ''
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/coretrace
        key: coretrace-${{ steps.prepare.outputs.key }}

    - name: Build CoreTrace
      if: inputs.driver == '' && steps.restore.outputs.cache-hit != 'true'
      shell: bash
      run: '"$GITHUB_ACTION_PATH/.ci/action/install" build'

    - name: Save CoreTrace
      if: inputs.driver == '' && steps.restore.outputs.cache-hit != 'true'
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/coretrace
        key: coretrace-${{ steps.prepare.outputs.key }}

    - name: Restore the last analysis
      if: inputs.resource-cache-memory-only != 'true'
      id: last
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/coretrace-cache
        key: coretrace-cache-${{ inputs.category }}-${{ github.sha }}
        restore-keys: coretrace-cache-${{ inputs.category }}-

    - name: Analyse
      id: analyse
      shell: bash
      env:
        INPUT_DRIVER: ${{ inputs.driver }}
        INPUT_COMPILE_COMMANDS: ${{ inputs.compile-commands }}
        INPUT_INPUTS_FROM_GIT_FALLBACK: ${{ inputs.inputs-from-git-fallback }}
        INPUT_ANALYSIS_PROFILE: ${{ inputs.analysis-profile }}
        INPUT_RESOURCE_MODEL: ${{ inputs.resource-model }}
        INPUT_RESOURCE_CACHE_MEMORY_ONLY: ${{ inputs.resource-cache-memory-only }}
        INPUT_FAIL_ON: ${{ inputs.fail-on }}
        INPUT_BASELINE: ${{ inputs.baseline }}
        INPUT_CHANGED_SINCE: ${{ inputs.changed-since }}
        INPUT_RULES: ${{ inputs.rules }}
        INPUT_EXTRA_ARGS: ${{ inputs.extra-args }}
        INPUT_SARIF_FILE: ${{ inputs.sarif-file }}
        INPUT_JSON_FILE: ${{ inputs.json-file }}
        INPUT_HTML_FILE: ${{ inputs.html-file }}
      run: '"$GITHUB_ACTION_PATH/.ci/action/analyse"'

    # Before the gate: a cache that is saved when the job ends is saved only if the job succeeds.
    - name: Save this analysis
      if: inputs.resource-cache-memory-only != 'true' && steps.last.outputs.cache-hit != 'true'
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/coretrace-cache
        key: ${{ steps.last.outputs.cache-primary-key }}

    # An incomplete log would close the alerts of the files that it lacks.
    - name: Upload SARIF
      if: inputs.upload-sarif == 'true' && steps.analyse.outputs.sarif != ''
      uses: github/codeql-action/upload-sarif@v4
      with:
        sarif_file: ${{ steps.analyse.outputs.sarif }}
        category: ${{ inputs.category }}

    - name: Gate
      shell: bash
      env:
        EXIT_CODE: ${{ steps.analyse.outputs.exit-code }}
      run: exit "$EXIT_CODE"
