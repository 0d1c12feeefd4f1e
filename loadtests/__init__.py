"""Load tests and benchmarks, and the control plane that they share with the end-to-end tests."""
