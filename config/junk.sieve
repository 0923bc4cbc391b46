# Files spam into each user's own Junk folder, and makes one if there is none. scripts/install-sieve puts it in place.
# It runs after the user's own rules, on the mail that those have not filed.
require ["fileinto", "mailbox", "special-use"];

if anyof (
  header :is "X-Spam-Flag" "YES",
  # Beside another filter: our own verdict, which that filter leaves alone.
  header :matches "X-Milter-NB" ["beside; verdict=spam *", "beside; verdict=quarantine *"],
  # And that filter's verdict, unless we are the only one.
  allof (
    anyof (header :matches "X-Milter-NB" ["beside;*", "trial;*"], not exists "X-Milter-NB"),
    anyof (
      header :is "X-Spam" "yes",
      header :matches "X-Spam-Status" "yes*",
      header :matches "X-Spamd-Result" "default: true*",
      header :is "X-Rspamd-Action" ["add header", "rewrite subject"],
      header :matches "Subject" "\\*\\*\\* SPAM \\*\\*\\**"
    )
  )
) {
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
