"""What rules and library definitions are written in, and the tables that they fill."""
