"""A sweep's results as sentences, tables, plots and JSON, all worked out from its state.

To add a column to the table of trials (terminal, report.html, trials.csv, JSON): `trial_table.py`.
`recommendation.py` says why the pick is the pick, with `comparison.py` and `caveats.py`.
`effects/` is what each knob does, `page/` is report.html, and `outputs/document.py` is `--json`.
`files.py` writes the files of a sweep's folder.
"""
