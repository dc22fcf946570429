"""The values of `svcmirror/address-mode`, one class each. base.py says what a mode must do."""
