"""What callers find behind each name in each registry, and what is wrong with it. No I/O.

`state.py` is the input, `build.py` turns it into the `Report` of `report.py`, and
`svcmirror status` and the daemon's page show that.
"""
