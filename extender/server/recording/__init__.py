"""`serve --record`: the calls, and the cluster that they met. docs/load-tests.md has the format."""
