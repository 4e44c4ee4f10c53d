"""Checks, from inside an environment, that each package of the lock on standard input is there and imports."""

import importlib
import importlib.metadata
import json
import sys

checks = [{"name": "python starts", "passed": sys.prefix != sys.base_prefix}]
packages = {}

for line in sys.stdin.read().splitlines():
    if "==" not in line or line.startswith("#"):
        continue
    name, locked = line.split()[0].split("==")
    check = {"name": "import " + name, "passed": True}
    try:
        installed = importlib.metadata.distribution(name)
        packages[name] = installed.version
        if installed.version != locked:
            raise ValueError(f"{installed.version} is installed, and {locked} is locked")
        for path in installed.files or []:
            module = path.parts[0].removesuffix(".py")
            is_top_level = path.parts[1:] == ("__init__.py",) or (len(path.parts) == 1 and path.suffix == ".py")
            if is_top_level and module.isidentifier() and not module.startswith("_"):
                importlib.import_module(module)
    except Exception as error:
        check.update(passed=False, detail=f"{type(error).__name__}: {error}")
    checks.append(check)

# On a line of its own, whatever the imports printed.
print("\n" + json.dumps({"checks": checks, "packages": packages}))
