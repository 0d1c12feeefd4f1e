"""The plugins that a policy names: finding them, checking their arguments, and calling them."""
