"""report.html: one file of bounded size in which to view, play and label terms.

`page_data` selects the listed occurrences and `clips` extracts their audio. `spectrograms` renders those that have
no clip, and `markup` combines the results with the assets in `page/`. The review server shares those assets, and the
tables of `term_table`, `tables` and `overview`.
"""
