"""Telling a pod's owner, and the admin, of protection that did not hold."""
