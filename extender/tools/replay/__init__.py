"""`reprieve loadtest --replay`"""
