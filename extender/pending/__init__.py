"""Pods that wait to be placed: their states, the next step for each, and every write to a pod."""
