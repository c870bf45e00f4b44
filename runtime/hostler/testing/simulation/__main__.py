"""``python -m hostler.testing.simulation SEED``"""

import gc
import sys
from collections import Counter
from hashlib import sha256

import cyclopts
import msgspec

from hostler.errors import InputError
from hostler.testing.simulation.checker import Violation
from hostler.testing.simulation.faults import Log
from hostler.testing.simulation.run import run_simulation
from hostler.testing.simulation.scenario import PluginChoice


def main(
    seed: int = 0, *, count: int = 1, plugin: tuple[str, ...] = (), teams: bool = False, verbose: bool = False
) -> None:
    """Run the scheduler through the faults that seeds pick. The exit status is 1 if a guarantee is broken.

    Parameters
    ----------
    seed
        The first seed.
    count
        How many seeds to run.
    plugin
        A plugin to add to the default profile, by entry point or as module:Class. Repeatable.
        Its arguments follow as JSON: module:Class='{"limit": 4}'.
    teams
        Run the profile batch, with queues and their jobs.
    verbose
        Print all that happens, and a failure's traceback.
    """
    digest, totals, failures = sha256(), Counter[str](), 0
    for done, each in enumerate(range(seed, seed + count), 1):
        log: Log = []
        try:
            run_simulation(each, [_choice(text) for text in plugin], log=log, teams=teams)
        except InputError as error:
            print(error, file=sys.stderr)
            sys.exit(2)
        except Violation as violation:
            if verbose:
                raise
            failures += 1
            print(violation, flush=True)
        finally:
            for at, what, detail in log if verbose else ():
                print(f"{at:8.3f}  {what}  {detail}")
        digest.update(repr(log).encode())
        totals.update(what for _, what, _ in log)
        if done % 250 == 0:
            print(f"{done} seeds, {failures} failed", file=sys.stderr)
    print(*(f"{number:9}  {what}" for what, number in sorted(totals.items())), sep="\n")
    print(f"{count} seeds, {failures} failed; digest {digest.hexdigest()[:16]}")
    sys.exit(1 if failures else 0)


def _choice(text: str) -> PluginChoice:
    name, has_args, args = text.partition("=")
    try:
        return (name, msgspec.json.decode(args, type=dict)) if has_args else name
    except msgspec.DecodeError as error:
        raise InputError(f"--plugin {name}: the arguments must be a JSON object: {error}") from None


if __name__ == "__main__":
    gc.set_threshold(50_000)  # A run makes many short-lived objects.
    cyclopts.run(main)
