"""The server. It answers only this machine, and only those who have its address's token."""

import contextlib
import json
import secrets
import socket
import threading
import webbrowser
from importlib.resources import files

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from tdlab.errors import TdlabError
from tdlab.lab.compiling import Compiler
from tdlab.lab.menu import menu
from tdlab.lab.tab import Tab
from tdlab.util.checks import whole

LOOPBACK = "127.0.0.1"
MAX_BYTES, MAX_TABS = 100_000, 8
TYPES = {"html": "text/html", "js": "text/javascript", "css": "text/css"}
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Lab:
    """The page, its files, and the work of the tabs that were used last."""

    def __init__(self, port: int, compiler: Compiler) -> None:
        self.token, self.compiler = secrets.token_urlsafe(24), compiler
        self.address = f"http://{LOOPBACK}:{port}/?token={self.token}"
        self.hosts = [f"{name}:{port}".removesuffix(":80") for name in (LOOPBACK, "localhost")]
        self.tabs: dict[str, Tab] = {}
        self.lock = threading.Lock()
        # Read now, so that no request leads to the disk.
        self.files = {
            file.name: file.read_bytes()
            for package in ("tdlab.views", "tdlab.lab")
            for file in files(package).joinpath("web").iterdir()
            if file.name.rpartition(".")[2] in TYPES
        }
        self.app = Starlette(routes=[Route("/{name:path}", self.respond, methods=["GET", "POST"])])

    async def respond(self, request: Request) -> Response:
        """Answer any request."""
        response = self._refusal(request) or await self._response(request)
        response.headers.update(HEADERS)
        return response

    def _refusal(self, request: Request) -> Response | None:
        host, origin = request.headers.get("host"), request.headers.get("origin")
        if host not in self.hosts or origin not in (None, f"http://{host}"):
            return PlainTextResponse("The lab answers only its own page.", 403)
        # Scripts and styles are the package's own, and modules cannot import with a token.
        is_public = request.path_params["name"].endswith((".js", ".css"))
        token = request.query_params.get("token", "")
        if not is_public and not secrets.compare_digest(token.encode(), self.token.encode()):
            return PlainTextResponse("Open the whole address that `tdlab lab` printed.", 403)
        return None

    async def _response(self, request: Request) -> Response:
        name = request.path_params["name"] or "index.html"
        if name in self.files:
            return Response(self.files[name], media_type=TYPES[name.rpartition(".")[2]])
        if name == "menu":
            return JSONResponse(menu())
        if (name, request.method) != ("order", "POST"):
            return PlainTextResponse("There is no such page.", 404)
        body = b""
        try:
            async for chunk in request.stream():
                if len(body := body + chunk) > MAX_BYTES:
                    return PlainTextResponse(f"A request may have {MAX_BYTES:,} bytes.", 413)
        except ClientDisconnect:
            return Response(status_code=400)
        return await run_in_threadpool(self._answer, body)

    def _answer(self, body: bytes) -> Response:
        try:
            order = json.loads(body)
            return JSONResponse(self._tab(str(order["tab"])).answer(order))
        except TdlabError as error:
            return PlainTextResponse(str(error), 400)
        except (LookupError, TypeError, ValueError, OverflowError, RecursionError) as error:
            return PlainTextResponse(f"The lab cannot read this request: {error!r:.200}", 400)

    def _tab(self, tab: str) -> Tab:
        with self.lock:
            self.tabs[tab] = self.tabs.pop(tab) if tab in self.tabs else Tab(self.compiler)
            if len(self.tabs) > MAX_TABS:
                del self.tabs[next(iter(self.tabs))]
            return self.tabs[tab]


def serve(port: int = 0, browser: bool = True) -> None:
    """Serve the lab until Ctrl-C. Port 0 is any free one."""
    try:
        listener = socket.create_server((LOOPBACK, whole("port", port, 0, 65535)))
    except OSError as error:
        raise TdlabError(f"Cannot listen on port {port}: {error.strerror}. Try another.") from None
    # Or else each answer would wait 40 ms for its header to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with listener, contextlib.closing(Compiler()) as compiler:
        lab = Lab(listener.getsockname()[1], compiler)
        print(f"The lab is at {lab.address}\nPress Ctrl-C to stop it.", flush=True)
        if browser:
            threading.Thread(target=webbrowser.open, args=[lab.address], daemon=True).start()
        config = uvicorn.Config(
            lab.app, log_level="warning", ws="none", lifespan="off", proxy_headers=False
        )
        with contextlib.suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])
