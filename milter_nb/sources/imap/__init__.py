"""Reading IMAP mailboxes without changing them: EXAMINE, SEARCH and BODY.PEEK only."""
