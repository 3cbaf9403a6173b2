"""What the transforms need to know about typed IR: aliases, activity, and what must be recorded."""
