"""The configuration and environment in force, and whether we can honour them."""

import re
from contextlib import suppress

from workstead._egress.environment import NETWORK_ENVIRONMENT
from workstead._fs.paths import to_text
from workstead._git.call import Call
from workstead._git.forms import SYSTEM_CONFIG, UnsupportedError
from workstead._git.storage import config

GLOBAL = b"/home/agent/.gitconfig"
USER_FOLDER = b"/home/agent/.config/git/"

_TRUE, _FALSE = ("true", "yes", "on", "1"), ("false", "no", "off", "0", "")
# Honoured, or without effect on any command that runs here.
_UNDERSTOOD = re.compile(
    r"user\.(name|email|signingkey)|init\.defaultbranch|remote\..+\.(url|fetch|tagopt)|branch\..+\.(remote|merge|rebase)"
    r"|core\.(editor|pager|precomposeunicode|compression|sshcommand|hookspath)|branch\..+\.vscode-merge-base"
    r"|(alias|credential|fetch|gc|http|maintenance|merge|pack|pull|rebase|rerere|safe|submodule|filter|lfs)\..+"
)
_DEFAULTS = {
    "core.repositoryformatversion": ("0",),
    "core.filemode": _TRUE,
    "core.symlinks": _TRUE,
    "core.logallrefupdates": _TRUE,
    "core.quotepath": _TRUE,
    "core.bare": _FALSE,
    "core.autocrlf": _FALSE,
    "core.ignorecase": _FALSE,
    "commit.gpgsign": _FALSE,
    "push.default": ("simple", "current"),
    "push.autosetupremote": (*_TRUE, *_FALSE),
    "color.ui": (*_FALSE, "auto", "true", "never"),
}
# Ignoring these would record or check out the wrong thing, where the rest only change what is printed.
_DECISIVE = re.compile(
    r"core\.(repositoryformatversion|filemode|symlinks|bare|autocrlf|eol|worktree|sparsecheckout|excludesfile"
    r"|attributesfile)|commit\.gpgsign|(extensions|include|includeif|i18n|author|committer)\..+"
)
_HARMLESS_VARIABLES = re.compile(r"GIT_((AUTHOR|COMMITTER)_(NAME|EMAIL|DATE)|PAGER|EDITOR|TERMINAL_PROMPT|ASKPASS)")


class Settings(dict[str, str | None]):
    """By canonical key, with the last value winning."""

    def __init__(self, call: Call, local: bytes | None) -> None:
        texts = [
            SYSTEM_CONFIG,
            user_file(call, USER_FOLDER + b"config"),
            user_file(call, GLOBAL),
            to_text(local or b""),
        ]
        self.in_order = [(line.key, line.value) for text in texts for line in config.parse(text) if line.key]
        for setting in call.settings:
            key, equals, value = setting.partition("=")
            self.in_order.append((config.canonical(key), value if equals else None))
        super().__init__(self.in_order)
        self._call = call

    def require_understood(self) -> None:
        for key, value in self.items():
            if (value is None and key not in _DEFAULTS) or not (
                _UNDERSTOOD.fullmatch(key) or ("true" if value is None else value.lower()) in _DEFAULTS.get(key, ())
            ):
                if _DECISIVE.fullmatch(key):
                    raise UnsupportedError(f"the setting {key} is not supported")
                self._call.doubt(f"the setting {key} is not honoured")


def require_plain_environment(call: Call) -> None:
    for name, value in call.env.items():
        elsewhere = name == "XDG_CONFIG_HOME" or (name == "HOME" and value != "/home/agent")
        is_usual = NETWORK_ENVIRONMENT.get(name) == value or _HARMLESS_VARIABLES.fullmatch(name)
        if elsewhere or (name.startswith("GIT_") and not is_usual):
            raise UnsupportedError(f"the variable {name} is not supported")


def user_file(call: Call, path: bytes) -> str:
    with suppress(FileNotFoundError, NotADirectoryError):
        if (spot := call.view.locate(path)).node.size > 1 << 20:
            raise UnsupportedError(f"{to_text(path)} is over 1 MiB")
        return to_text(b"".join(call.view.read(spot)))
    return ""
