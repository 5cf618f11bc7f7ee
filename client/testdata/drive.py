"""Calls the tool that each line of stdin names, and prints what a model would be told."""

import json
import sys
from typing import Callable

from countersign import Countersign, CountersignError


def main() -> None:
    client = Countersign()
    tools: dict[str, Callable[..., str]] = {}
    for line in sys.stdin:
        action, parameters = line.split(" ", 1)
        try:
            print(tools.setdefault(action, client.tool(action, wait=0.05))(**json.loads(parameters)), flush=True)
        except CountersignError as error:
            print(f"refused with {error.status}: {error}", flush=True)


main()
