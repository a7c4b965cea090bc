"""Tracking addresses, and how to show them without their credentials."""

import re
from urllib.parse import unquote

DATABASE_FILE = "mlflow.db"
ARTIFACTS_FOLDER = "mlflow-artifacts"
OFF = "off"

# Up to the last @, since people leave slashes and @ unescaped in passwords.
_LOGIN = re.compile(r"(?<=://)(?!/).*@")
_SECRET_OPTION = re.compile(r"(?<=[?&])[^=&]*(?:pass|pwd|token|secret|key|sig|auth|odbc)[^=&]*=([^&]*)&?", re.I)


def without_credentials(uri: str) -> str:
    return _SECRET_OPTION.sub("", _LOGIN.sub("", uri)).rstrip("?&")


def hide_credentials(text: str, uri: str) -> str:
    """`text`, such as a library's error, without the credentials of `uri`."""
    secrets = _SECRET_OPTION.findall(uri)
    for login in _LOGIN.findall(uri):
        text = text.replace(login, "")
        secrets.append(login.removesuffix("@").split(":", 1)[-1])
    for secret in filter(None, secrets):
        text = text.replace(secret, "***").replace(unquote(secret), "***")
    return text
