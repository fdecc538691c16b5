"""Run an agent's client against a mock of its API, and print what the model was sent.

It is a program of its own so that both can run in a network namespace that has only loopback.
"""

import json
import socket
import struct
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager, suppress
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer


def _events(call):
    """A streamed reply: this call of a tool, or else one word."""
    if call:
        block = {"type": "tool_use", "id": f"toolu_{id(call)}", "name": call[0], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call[1])}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{id(call)}", "role": "assistant", "content": [], "usage": usage}
    stop = {"stop_reason": "tool_use" if call else "end_turn"}
    return [
        {"type": "message_start", "message": {"type": "message", "model": "mock", **message}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": usage},
        {"type": "message_stop"},
    ]


@contextmanager
def mock_api(calls, site):
    """Yield its URL and the requests that it gets. The model makes these calls, one a turn."""
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def __init__(self, *arguments):
            super().__init__(*arguments, directory=site)

        def send_head(self):
            return super().send_head() if site else self.send_error(501)

        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            call = None
            if request.get("tools") and request.get("stream"):
                call = next(iter(calls[len(requests) :]), None)
                requests.append(request)
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            for event in _events(call):
                self.wfile.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", requests
        server.shutdown()


def raise_loopback():
    """In a new namespace it is down. Anywhere else it is up, and we may not touch it."""
    with suppress(OSError, ImportError), socket.socket() as handle:
        import fcntl

        set_flags, up_and_running = 0x8914, 0x41
        fcntl.ioctl(handle, set_flags, struct.pack("16sH14x", b"lo", up_and_running))


def main():
    job = json.load(sys.stdin)
    if job["is_isolated"]:
        raise_loopback()
    # Some clients exit before a pipe has taken all their output.
    server = mock_api(job["calls"], job["site"])
    with server as (url, requests), tempfile.TemporaryFile("w+") as output:
        command = [word.replace("{url}", url) for word in job["command"]]
        environment = {key: value.replace("{url}", url) for key, value in job["env"].items()}
        streams = {"stdin": subprocess.DEVNULL, "stdout": output}
        code = subprocess.call(command, env=environment, timeout=180, **streams)
        output.seek(0)
        json.dump({"code": code, "output": output.read(), "requests": requests}, sys.stdout)


if __name__ == "__main__":
    main()
