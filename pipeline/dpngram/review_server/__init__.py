"""The server of `dpngram review`.

`http_server` admits requests and routes them to a `Workbench`, which holds the run and its labels. `edit_requests`
applies the page's edits. `candidates`, `timeline`, `history` and `audio` answer its queries. `launching`
opens the browser.
"""
