"""What the tests run on: servers, fakes, fixtures, helpers and contracts."""
