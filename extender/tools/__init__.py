"""The commands other than `serve`, which imports none of this."""
