"""HTTP on loopback. A request needs the secret token, a loopback Host, and no foreign Origin."""

import asyncio
import errno
import json
import re
import secrets
import socket
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
from tornado.httpserver import HTTPServer
from tornado.netutil import bind_sockets
from tornado.web import Application, RequestHandler, stream_request_body

from dpngram.errors import DpngramError, format_error, get_storage_error_types, log_traceback
from dpngram.report.markup import format_security_policy
from dpngram.report.tables import serialize_json
from dpngram.review_server.workbench import Workbench

LOOPBACK_ADDRESS = "127.0.0.1"
# A fixed port keeps the browser's storage, which holds any unsaved edits, from one start to the next.
DEFAULT_PORT = 8765
LOOPBACK_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")  # any port: a tunnel may map it
MAX_BODY_BYTES = 2**26
THREAD_COUNT = 16  # more than the connections of two tabs, so that a save never waits for a thread
RESPONSE_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


@stream_request_body  # so that the body of a refused request is never buffered
class WorkbenchHandler(RequestHandler):
    def initialize(self, workbench: Workbench, token: str, executor: ThreadPoolExecutor) -> None:
        self._workbench, self._token, self._executor, self._body = workbench, token, executor, bytearray()

    def set_default_headers(self) -> None:
        self.clear_header("Server")
        for name, value in RESPONSE_HEADERS.items():
            self.set_header(name, value)

    def prepare(self) -> None:
        if not self._is_authorized():
            self.set_status(403)
            self.finish()

    def data_received(self, chunk: bytes) -> None:
        self._body += chunk

    async def get(self, path: str) -> None:
        self.set_header(
            "Content-Security-Policy", f"{format_security_policy('workbench')}; frame-ancestors 'none'"
        )
        if path == "/":
            await self._respond("text/html; charset=utf-8", self._workbench.format_page)
        else:
            self.set_status(404)

    async def post(self, path: str) -> None:
        if path == "/api/audio":
            await self._respond("application/octet-stream", self._read_audio)
        elif path == "/api/labels-file":
            await self._respond("application/json", self._add_labels_file)
        elif query := self._workbench.queries.get(path.removeprefix("/api/")):
            await self._respond("application/json", lambda: serialize_json(query(**self._parse_body())))
        else:
            self.set_status(404)

    def _is_authorized(self) -> bool:
        headers = self.request.headers
        host, is_page = headers.get("Host", ""), self.request.method == "GET"
        if is_page:
            token = self.request.query_arguments.get("token", [b""])[0]
        else:
            token = headers.get("Authorization", "").removeprefix("Bearer ").encode()
        return (
            secrets.compare_digest(token, self._token.encode())
            and LOOPBACK_HOST.fullmatch(host) is not None
            and headers.get("Origin", f"http://{host}") == f"http://{host}"
        )

    async def _respond(self, content_type: str, compute_body: Callable[[], str | bytes]) -> None:
        """Send the result of `compute_body`. The page retries an edit after status 503, and after no other error."""
        try:
            body = await asyncio.get_running_loop().run_in_executor(self._executor, compute_body)
        except Exception as error:
            content_type, body = "text/plain; charset=utf-8", str(error).encode(errors="replace")
            if isinstance(error, get_storage_error_types()):
                self.set_status(503)
            elif isinstance(error, DpngramError):
                self.set_status(400)
            else:
                self.set_status(500)
                body = f"unexpected {format_error(error)}; {log_traceback(error)}".encode(errors="replace")
        self.set_header("Content-Type", content_type)
        self.write(body)

    def _parse_body(self) -> Any:
        try:
            return json.loads(self._body)
        except ValueError as error:
            raise DpngramError(f"the request body is not JSON: {error}") from error

    def _read_audio(self) -> bytes:
        """Return 16-bit samples that use their full range, and put their scale in a header."""
        samples = self._workbench.read_audio(**self._parse_body())
        scale = float(np.abs(samples).max()) / np.iinfo(np.int16).max or 1.0
        self.set_header("X-Sample-Scale", repr(scale))
        return np.rint(samples.astype(np.float64) / scale).astype("<i2").tobytes()

    def _add_labels_file(self) -> str:
        name, modified = self.get_query_argument("name"), float(self.get_query_argument("modified"))
        self._workbench.add_labels_file(name, bytes(self._body), modified)
        return "null"


class ReviewServer:
    """Serves `workbench` from a background thread. `url` is the page's address, with its token."""

    def __init__(self, workbench: Workbench, port: int | None = None) -> None:
        sockets, token = _bind_loopback(port), secrets.token_urlsafe(24)
        self.url = f"http://{LOOPBACK_ADDRESS}:{sockets[0].getsockname()[1]}/?token={token}"
        self._stop_request: Future[None] = Future()
        serve = partial(self._serve, workbench, sockets, token)
        self._thread = threading.Thread(
            target=lambda: asyncio.run(serve()), name="review-server", daemon=True
        )
        self._thread.start()

    def stop(self) -> None:
        """Close the port, and return when every request in progress has finished."""
        if not self._stop_request.done():
            self._stop_request.set_result(None)
        self._thread.join()

    async def _serve(self, workbench: Workbench, sockets: list[socket.socket], token: str) -> None:
        executor = ThreadPoolExecutor(THREAD_COUNT)
        arguments = {"workbench": workbench, "token": token, "executor": executor}
        # Tornado's access log would print the token.
        application = Application([("(.*)", WorkbenchHandler, arguments)], log_function=lambda _: None)
        server = HTTPServer(application, max_body_size=MAX_BODY_BYTES)
        server.add_sockets(sockets)
        await asyncio.wrap_future(self._stop_request)
        server.stop()
        await server.close_all_connections()
        await asyncio.to_thread(executor.shutdown)


def _bind_loopback(port: int | None) -> list[socket.socket]:
    """Bind `port`. With None, bind `DEFAULT_PORT` if it is free, and otherwise any free port."""
    if port is not None and not 0 <= port < 2**16:
        raise DpngramError(f"the port must be from 0 to 65535, not {port}")
    try:
        return bind_sockets(DEFAULT_PORT if port is None else port, LOOPBACK_ADDRESS)
    except OSError as error:
        if port is None and error.errno in (errno.EADDRINUSE, errno.EACCES):
            return bind_sockets(0, LOOPBACK_ADDRESS)
        raise DpngramError(f"cannot listen on port {port or DEFAULT_PORT}: {error.strerror}") from error
