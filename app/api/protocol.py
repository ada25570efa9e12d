"""uvicorn's HTTP, with a limit on the address and with its one refusal in the API's own form."""

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from tastegraph.app.api.problems import problem

MAX_URL = 65_535
"""The most that httptools can parse."""


class Protocol(HttpToolsProtocol):
    def on_url(self, url: bytes) -> None:
        super().on_url(url)
        if len(self.url) > MAX_URL:
            raise ValueError("too long")

    def send_400_response(self, msg: str) -> None:
        if len(getattr(self, "url", b"")) > MAX_URL:
            refusal = problem(422, f"The address is over {MAX_URL:,} bytes. POST /recommend takes longer filters.")
        else:
            refusal = problem(400, "The request is not valid HTTP. Percent-encode any id in its address.")
        headers = b"".join(b"%s: %s\r\n" % pair for pair in [*refusal.raw_headers, (b"connection", b"close")])
        self.transport.write(b"HTTP/1.1 %d \r\n%s\r\n%s" % (refusal.status_code, headers, refusal.body))
        self.transport.close()
