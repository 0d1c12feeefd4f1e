"""The offload profile, in which our filter replaces the scheduler's InterPodAffinity plugin."""
