"""Learning from IMAP mailboxes, once or continuously."""
