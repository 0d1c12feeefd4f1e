"""An indexed copy of the cluster. One event loop owns it, and only a source changes it for good."""
