"""What CMake and the supervisor ask about this interpreter's PyTorch, and about a wheel's builds.

facts                     prints them as JSON
find PART                 prints as JSON where it belongs, and whether it is there or can be built
make PART terminal|log    builds it, and shows progress
"""

import json
import sys

from ksweep import Error
from ksweep._builds import Build
from ksweep._toolchain import facts_for_cmake


def find(part: str) -> dict[str, object]:
    facts: dict[str, object] = {
        "directory": "",
        "built": False,
        "why_unbuildable": "",
    }
    try:
        build = Build(part)
        facts["directory"] = str(build.directory)
        facts["built"] = build.exists()
        if not facts["built"]:
            build.require_tools()
    except Error as error:
        facts["why_unbuildable"] = str(error)
    return facts


def main(verb: str, part: str = "", style: str = "log") -> None:
    if verb == "make":
        Build(part).make(redraws=style == "terminal")
    else:
        print(json.dumps(facts_for_cmake() if verb == "facts" else find(part)))


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except Error as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
