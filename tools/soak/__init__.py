"""`make soak`: mixed traffic through one agent, while everything round it goes wrong."""
