"""Learn from what people do in their mailboxes."""
