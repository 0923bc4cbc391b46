# /etc/milter-nb/config.yaml. The values shown are the defaults; docs/settings.md has every key.
# Check it with `milter-nb doctor --config-only`, and apply it with `systemctl reload milter-nb`.

milter:
  socket: inet:127.0.0.1:8897   # or unix:/path
  mode: filter                  # or beside, if another spam filter runs too; or trial, which only watches
  workers: auto                 # one worker process for each CPU core
  subject_tag: null             # such as "[SPAM]"; changing the Subject breaks DKIM signatures
  trusted_networks: []          # mail from these passes unscored, such as [192.0.2.0/24]

# Points, as in SpamAssassin. `milter-nb tune` proposes values from your own mail.
thresholds:
  tag: 5.0                      # at or above this, mail is marked as spam
  quarantine: null              # at or above this, the MTA holds it
  reject: null                  # at or above this, it is refused; null never refuses

imap:
  accounts:
  # - host: mail.example.org
  #   user: ada
  #   password_file: /etc/milter-nb/secrets/ada
  #   spam_folders: [Junk]            # default: the folder that the server marks as Junk
  #   ham_folders: [INBOX, Archive]   # default: INBOX and the user's own folders
  #   sent_folders: [Sent]            # default: the folder that the server marks as Sent

training:
  settle_time: 2d               # how long our own verdict must stand before it is learned
  max_lessons: 100000
