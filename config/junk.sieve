# Files spam into Junk. In Dovecot, name this file in `sieve_before`.
require ["fileinto", "mailbox"];

if header :is "X-Spam-Flag" "YES" {
  fileinto :create "Junk";
  stop;
}
