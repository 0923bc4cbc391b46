"""Dovecot, made to answer as other servers do."""

import re
import socket
import socketserver
import threading
from contextlib import suppress


class Proxy(socketserver.ThreadingTCPServer):
    """It passes everything on as it is. Subclasses reword single lines."""

    daemon_threads = True

    def __init__(self, dovecot):
        super().__init__(("127.0.0.1", 0), _Session)
        self.upstream, self.port = dovecot.port, self.server_address[1]
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def command(self, line):
        return line

    def reply(self, line, command):
        return line


class Stalwart(Proxy):
    """As in its source: protocol/{select,search}.rs in crates/imap-proto, and op/{search,mod}.rs in crates/imap."""

    def command(self, line):
        """It finds only what changed after the MODSEQ that is asked for."""
        return re.sub(rb"MODSEQ (\d+)", lambda found: b"MODSEQ %d" % (int(found[1]) + 1), line)

    def reply(self, line, command):
        if line.startswith(b"* FLAGS "):
            return b"* FLAGS (\\Answered \\Flagged \\Deleted \\Seen \\Draft)\r\n"
        if line.startswith(b"* OK [PERMANENTFLAGS "):
            return b"* OK [PERMANENTFLAGS (\\Deleted \\Seen \\Answered \\Flagged \\Draft \\*)] All allowed\r\n"
        if line == b"* SEARCH\r\n" and b"MODSEQ" in command:
            return b"* SEARCH (MODSEQ 99)\r\n"
        return line


class WithoutKeywords(Proxy):
    """Like Exchange, it allows no keywords of one's own, and refuses a search for one."""

    def command(self, line):
        return line.replace(b" KEYWORD ", b" UNKNOWN ")

    def reply(self, line, command):
        if line.startswith(b"* OK [PERMANENTFLAGS "):
            return b"* OK [PERMANENTFLAGS (\\Seen \\Answered \\Flagged \\Deleted \\Draft $MDNSent)] Permanent flags\r\n"
        return line


class Renumbering(Proxy):
    """A folder's UIDVALIDITY depends on its name, and so does not outlast a rename."""

    def __init__(self, dovecot):
        super().__init__(dovecot)
        self.numbers = {}

    def reply(self, line, command):
        if found := re.match(rb"\* OK \[UIDVALIDITY (\d+)", line):
            folder = command.split(maxsplit=2)[2], found[1]
            return b"* OK [UIDVALIDITY %d] UIDs valid\r\n" % self.numbers.setdefault(folder, len(self.numbers) + 1)
        return line


class Gmail(Proxy):
    """The folder called Everything is marked as All Mail is."""

    def reply(self, line, command):
        return line.replace(b"* LIST (", b"* LIST (\\All ") if line.endswith(b" Everything\r\n") else line


class Cyrus(Proxy):
    """A user's folders are under INBOX, and the public ones have no prefix."""

    def reply(self, line, command):
        if line.startswith(b"* NAMESPACE "):
            return b'* NAMESPACE (("INBOX/" "/")) (("user/" "/")) (("" "/"))\r\n'
        return line


class _Session(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        self.command = b""
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.server.upstream)) as upstream:
            threading.Thread(target=self.pass_commands, args=[upstream], daemon=True).start()
            for line in upstream.makefile("rb"):
                self.wfile.write(self.server.reply(line, self.command))

    def pass_commands(self, upstream):
        with suppress(OSError, ValueError):  # the session has ended
            for line in self.rfile:
                self.command = line
                upstream.sendall(self.server.command(line))
            upstream.shutdown(socket.SHUT_WR)
