"""The options of commands that need a server only in some of their modes."""

import functools
from collections.abc import Callable
from typing import Any

from statordb.cli._shared import Command, client_options, plain_failures


def client_options_if(is_needed: Callable[[dict[str, Any]], object]) -> Command:
    """`client_options`, but where no server is needed, the SDK's settings are not even read."""

    def decorate(command: Command) -> Command:
        @functools.wraps(online := client_options(command))
        def either(**options: Any) -> Any:
            if is_needed(options):
                return online(**options)
            del options["endpoint_url"], options["aws"], options["region"], options["profile"]
            return plain_failures(command)(target=None, **options)

        return either

    return decorate
