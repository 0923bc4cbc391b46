"""Mail from files and from IMAP, and what happened to it there. Nothing here decides a label."""
