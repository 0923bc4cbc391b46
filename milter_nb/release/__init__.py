"""Deliver a message from Postfix's hold queue as good mail."""
