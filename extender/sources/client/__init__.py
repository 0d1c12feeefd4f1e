"""Reaching the API server as kubectl does: the same server, by the same route, as the same user.

kubernetes-asyncio sends the requests, in `api_client.py`. Its own loaders are not used, because they differ
from kubectl. In a list of kubeconfigs they take the last current-context. They hide an exec plugin's prompts,
copy embedded keys to a temporary folder, and refresh an OIDC token without TLS verification if it has no CA.
"""
