"""The cache: nodes, pods, namespaces and PDBs as rows and indexes, updated event by event."""
