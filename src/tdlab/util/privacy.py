"""Keeping the user's folders out of files that may be passed on."""

import os
import re

# Within quotes a path may hold spaces. Outside, a folder's name may too, if a slash follows it.
QUOTED = r"""(?<=['"])(?:[A-Za-z]:|~)?[\\/][^'"\n]*[\\/]"""
BARE = r"""(?<![\w.)\]])(?:[A-Za-z]:|~)?[\\/]+(?:[\w.@~+-]+(?: [\w.@~+-]+){0,3}[\\/]+)+"""


def without_paths(text: str) -> str:
    """Cut each absolute path down to its last part, which is never the user's home."""
    if len(home := os.path.expanduser("~")) > 1:
        text = re.sub(rf"{re.escape(home)}\b", "~", text)
    return re.sub(f"{QUOTED}|{BARE}", ".../", text)
