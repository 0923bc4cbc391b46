# Files spam into each user's own Junk folder, and makes one if there is none. scripts/install-sieve puts it in place.
require ["fileinto", "mailbox", "special-use"];

if header :is "X-Spam-Flag" "YES" {
  if specialuse_exists "\\Junk" {
    fileinto :specialuse "\\Junk" "Junk";
  } elsif mailboxexists "Junk" {
    fileinto "Junk";
  } elsif mailboxexists "Spam" {
    fileinto "Spam";
  } elsif mailboxexists "INBOX.Spam" {
    fileinto "INBOX.Spam";
  } elsif anyof (mailboxexists "INBOX.Junk", mailboxexists "INBOX.Sent", mailboxexists "INBOX.Trash") {
    fileinto :create "INBOX.Junk";
  } else {
    fileinto :create "Junk";
  }
  stop;
}
