dnl Add to sendmail.mc, above the MAILER lines, and rebuild sendmail.cf.
dnl With no F= flag, mail is delivered unfiltered when the filter is down.
INPUT_MAIL_FILTER(`milter-nb', `S=inet:8897@127.0.0.1, T=C:5s;S:30s;R:30s;E:1m')dnl
