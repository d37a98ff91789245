"""AWS's Query protocol, which STS and CloudWatch speak: a form in, and XML out."""

import time
from collections.abc import Mapping
from html import escape
from typing import Any
from uuid import uuid4

from statordb.api.routes import HttpReply, HttpRequest
from statordb.auth.errors import NotAuthenticated
from statordb.model.errors import AccessDenied, DynamoError, ValidationError

_DEPTH_MAX = 16


class Map(dict[str, Any]):
    """A map, which XML writes differently from a structure."""


class Time:
    """A time in a reply, which each of AWS's protocols writes in its own way."""

    def __init__(self, second: int) -> None:
        self.second = second


class QueryService:
    def __init__(self, namespace: str) -> None:
        self._namespace = namespace

    def result(self, request: HttpRequest, members: Mapping[str, Any]) -> HttpReply:
        action = request.parameters["Action"]
        content = {f"{action}Result": members, "ResponseMetadata": {"RequestId": uuid4()}}
        return self._document(f"{action}Response", content, 200)

    def refuse(self, error: DynamoError) -> HttpReply:
        code, status = error.code, error.status
        if isinstance(error, NotAuthenticated):
            code, status = error.query_code, 403
        elif isinstance(error, AccessDenied):
            code, status = "AccessDenied", 403
        elif isinstance(error, ValidationError):
            code = "ValidationError"
        blamed = "Sender" if status < 500 else "Receiver"
        details = {"Type": blamed, "Code": code, "Message": error.message}
        return self._document("ErrorResponse", {"Error": details, "RequestId": uuid4()}, status)

    def _document(self, root: str, content: Mapping[str, Any], status: int) -> HttpReply:
        text = f'<{root} xmlns="{self._namespace}">{_xml(content)}</{root}>'
        return HttpReply(text.encode(), "text/xml", status)


def _xml(content: object) -> str:
    if isinstance(content, Map):
        return "".join(_xml({"entry": {"key": k, "value": v}}) for k, v in content.items())
    if isinstance(content, Mapping):
        return "".join(f"<{name}>{_xml(inner)}</{name}>" for name, inner in content.items())
    if isinstance(content, list):
        return "".join(f"<member>{_xml(inner)}</member>" for inner in content)
    if isinstance(content, Time):
        return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(content.second))
    return escape(str(content))


def members_of(request: HttpRequest) -> Any:
    """Nest a form's fields: `A.member.1.B=x` becomes `{"A": [{"B": "x"}]}`.

    An empty field, which is how an empty list is sent, is left out.
    """
    members: dict[str, Any] = {}
    for name, value in request.parameters.items():
        if not value:
            continue
        *path, last = name.split(".", _DEPTH_MAX)
        parent: Any = members
        for part in path:
            parent = parent.setdefault(part, {})
            if isinstance(parent, str):
                raise ValidationError(f"The parameter {name[:64]!r} is part of a plain value")
        parent[last] = value
    return _with_lists(members)


def _with_lists(value: Any) -> Any:
    if isinstance(value, str):
        return value
    if isinstance(numbered := value.get("member"), dict):
        return [_with_lists(numbered[n]) for n in sorted(numbered, key=lambda n: (len(n), n))]
    return {name: _with_lists(member) for name, member in value.items()}
