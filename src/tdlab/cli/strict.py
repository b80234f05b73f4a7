"""Commands that drop no option in silence, and whose suggestions go by meaning."""

import difflib
from collections.abc import Collection
from typing import TYPE_CHECKING

from typer.core import TyperCommand

from tdlab.errors import TdlabError

if TYPE_CHECKING:
    from tdlab.util.types import Option

SYNONYMS = {
    "--alpha": ("--lr", "--learning-rate", "--step-size"),
    "--gamma": ("--discount", "--discount-factor"),
    "--epsilon": ("--eps", "--exploration"),
    "--method": ("--algo", "--algorithm", "--agent"),
    "--runs": ("--seeds",),
    "--steps": ("--timesteps",),
    "--workers": ("--jobs", "-j"),
}
# Below this, words are alike only by chance, as --slip and --alpha are.
SIMILARITY = 0.75


class Strict(TyperCommand):
    """Looks the words over first. Typer itself keeps the last of two values."""

    def parse_args(self, ctx: "Option", args: list[str]) -> list[str]:
        parameters: list[Option] = self.get_params(ctx)
        options = [each for each in parameters if each.param_type_name == "option"]
        known = {flag: option for option in options for flag in option.opts}
        words, seen = iter(args), set()
        for word in words:
            if word == "--":
                break
            if not word.startswith("-") or word == "-":
                continue
            flag = word.partition("=")[0] if word.startswith("--") else word[:2]
            if flag not in known:
                flag = word.partition("=")[0]
                raise TdlabError(f"{self.name} has no option {flag}. {self._hint(flag, known)}")
            option = known[flag]
            if option.name in seen and not (option.multiple or option.is_flag):
                fix = " For several, use `tdlab compare`." if "-m" in option.opts else ""
                raise TdlabError(f"{self.name} takes {flag} only once.{fix}")
            seen.add(option.name)
            if flag == word and not option.is_flag:
                next(words, None)
        return super().parse_args(ctx, args)

    def _hint(self, flag: str, known: Collection[str]) -> str:
        name = flag.lstrip("-")
        meant = [ours for ours in known if flag in SYNONYMS.get(ours, ())]
        spelled = {ours.lstrip("-"): ours for ours in known}
        meant += map(spelled.__getitem__, difflib.get_close_matches(name, spelled, 1, SIMILARITY))
        if meant:
            return f"Did you mean {meant[0]}?"
        places = {"-o": "the environment", "--set": "the method"}
        forms = [f"{way} {name}=VALUE for {what}" for way, what in places.items() if way in known]
        others = f" Any other is given as {', or '.join(forms)}." if forms else ""
        return f"`tdlab {self.name} --help` lists them.{others}"
