"""How bytes get from a server into the store, whichever source they belong to."""
