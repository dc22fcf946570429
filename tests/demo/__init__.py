"""What scripts/demo runs. It lives here because it uses the servers of the tests."""
