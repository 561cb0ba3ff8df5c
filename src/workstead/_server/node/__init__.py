"""What makes a server one node of a fleet: it finds each request's owner, and is the owner of some."""
