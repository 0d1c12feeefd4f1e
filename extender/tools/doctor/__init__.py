"""`reprieve doctor`: checks of a live installation, each of which says how to mend what it finds."""
