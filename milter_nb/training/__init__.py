"""What people did with their mail, the lessons that follow, and compiling and publishing them."""
