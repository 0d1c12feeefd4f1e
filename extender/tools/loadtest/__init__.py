"""`reprieve loadtest`. locust imports `plan`, `calls`, `users` and `verdict`, so those need no kernels."""
