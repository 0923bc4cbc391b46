"""Ask DNS who sent a message: DKIM, SPF, and the client's name.

No check starts a process, so the daemon's fixed workers are the whole pool. A
check has two halves. The first reduces the message to a small inquiry, in linear
time. The second waits for DNS on the thread of the message's own SMTP session,
where it holds up no other mail. Nothing can cut a check off, so each one limits
what its library is given.
"""

#: No answer within this time means no proof.
SECONDS = 3.0
