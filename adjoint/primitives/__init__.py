"""The intrinsics that rules and library definitions call, and the tables in which they register."""
