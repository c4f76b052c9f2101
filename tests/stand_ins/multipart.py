"""Reads the one `file` field of a multipart upload without holding it in memory."""

from email.parser import BytesHeaderParser
from itertools import chain

from web import BLOCK, Refusal


def file_field(request):
    """Checks the part's headers at once, and returns an iterator over its content."""
    boundary = request.headers.get_boundary()
    if request.media_type != "multipart/form-data" or not boundary:
        raise Refusal(400, "the body must be multipart/form-data with a boundary")
    delimiter, start = b"\r\n--" + boundary.encode(), b"\r\n"
    for block in request.blocks:
        start += block
        if b"\r\n\r\n" in start.partition(delimiter)[2] or len(start) > 2 * BLOCK:
            break
    head, blank_line, content = start.partition(delimiter + b"\r\n")[2].partition(b"\r\n\r\n")
    part = BytesHeaderParser().parsebytes(head)
    name = part.get_param("name", header="content-disposition")
    if not blank_line or name != "file" or not part.get_filename():
        raise Refusal(400, 'the first part must have name="file" and a filename')
    return _until(delimiter + b"--", delimiter + b"\r\n", chain([content], request.blocks))


def _until(last, another, blocks):
    held = b""
    for block in blocks:
        held += block
        content, found, _ = held.partition(last)
        if another in content:
            raise Refusal(400, "the upload must have only one part")
        if found:
            yield content
            return
        yield held[: -len(last)]
        held = held[-len(last) :]
    raise Refusal(400, "the multipart body lacks its closing boundary")
