"""The read-only status page of `--admin-listen`.

`server.py` asks the daemon for the `Snapshot` of `snapshot.py`. `selection.py` picks the part that
a request asks for, and `render.py` turns that into HTML or JSON. All of it runs on one thread of
its own, within the CPU budget of `budget.py`, and with the pauses of `status/pacing.py`.
"""
