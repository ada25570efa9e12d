"""How the starter model is made. Not part of the installed package."""
