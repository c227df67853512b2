"""The files in static/. Their address changes with their content, so browsers may keep them."""

import zlib
from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response

MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
FILES = {path.name: path.read_bytes() for path in Path(__file__).with_name("static").iterdir()}
FOLDER = f"/static/{zlib.crc32(repr(sorted(FILES.items())).encode()):08x}"
STYLE, ICON, SCRIPT = f"{FOLDER}/style.css", f"{FOLDER}/icon.svg", f"{FOLDER}/page.js"
HEAD = (
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    f'<title>Fermwatch</title><link rel="icon" href="{ICON}"><link rel="stylesheet" href="{STYLE}">'
)


async def static_file(request: Request) -> Response:
    name = request.path_params["name"]
    if name not in FILES:
        return Response(None, 404)
    headers = {"Cache-Control": "private, max-age=31536000, immutable"}
    return Response(FILES[name], 200, headers, MEDIA_TYPES[Path(name).suffix])
