"""The lines of a step's output that `make gpu-check` prints at once and puts in its report."""

import os
import traceback

OK, FIGURE, MISSED, FAILED = "ok: ", "figure: ", "MISSED: ", "FAILED: "
NEEDS_HARDWARE = "needs hardware: "
PREFIXES = (OK, FIGURE, MISSED, FAILED, NEEDS_HARDWARE)
IS_SIMULATED = "SIMULATED_GPU_ID" in os.environ


def say(prefix, text):
    print(prefix + " ".join(str(text).split())[:600], flush=True)


def say_time(what, figure, target=None, met=True):
    """A figure that rests on times. Those of the simulated GPU are made up, and are not shown."""
    if IS_SIMULATED:
        say(NEEDS_HARDWARE, what)
    elif target is None:
        say(FIGURE, f"{what}: {figure}")
    else:
        say(OK if met else MISSED, f"{what}: {figure} (target: {target})")


def attempt(what, action, *arguments):
    """What the action returns. If it raises, this says why and gives None, so the rest goes on."""
    try:
        return action(*arguments)
    except Exception as error:
        traceback.print_exc()
        say(FAILED, f"{what}: {type(error).__name__}: {error}")
        return None
