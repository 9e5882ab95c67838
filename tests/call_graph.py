"""Which functions of dellk each command can reach, from the source alone.

A name leads to what it was imported or defined as. An attribute leads to that method of every class that is reached.
"""

import ast
from functools import cache

from support import ROOT


@cache
def definitions():
    """(module, name) -> (node, the names that its module knows). A method's name is Class.method."""
    found = {}
    for path in (ROOT / "dellk").rglob("*.py"):
        module = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
        tree = ast.parse(path.read_text())
        known = _imports(tree.body + [inner for node in tree.body if isinstance(node, ast.If) for inner in node.body])
        for name, place in known.items():  # a package hands on what it imports
            found[module, name] = ast.Name(name), {name: place}
        for node in tree.body:
            targets = [*getattr(node, "targets", []), getattr(node, "target", node)]
            for name in filter(None, (getattr(one, "id", getattr(one, "name", None)) for one in targets)):
                known[name], found[module, name] = (module, name), (node, known)
            if isinstance(node, ast.ClassDef):
                methods = [one for one in node.body if isinstance(one, ast.FunctionDef)]
                node.body = [one for one in node.body if one not in methods]
                found |= {(module, f"{node.name}.{one.name}"): (one, known) for one in methods}
    return found


def _imports(nodes):
    imports = (node for node in nodes if isinstance(node, ast.ImportFrom))
    return {alias.asname or alias.name: (node.module, alias.name) for node in imports for alias in node.names}


@cache
def _uses(place):
    node, known = definitions()[place]
    for inner in ast.walk(node):  # a type in an annotation is not called
        for field in ("annotation", "returns"):
            if getattr(inner, field, None):
                setattr(inner, field, None)
    nodes = list(ast.walk(node))
    known = known | _imports(nodes)
    attributes = [one for one in nodes if isinstance(one, ast.Attribute)]
    places = {known.get(one.id) for one in nodes if isinstance(one, ast.Name)}
    places |= {(".".join(known.get(getattr(one.value, "id", ""), "")), one.attr) for one in attributes}
    return places & definitions().keys(), {one.attr for one in attributes}


def reachable(function):
    methods = [(place, *place[1].split(".")) for place in definitions() if "." in place[1]]
    seen, attributes, new = set(), set(), {(function.__module__, function.__name__)}
    while new:
        seen |= new
        uses = [_uses(place) for place in new]
        attributes = attributes.union(*(names for _, names in uses))
        called = (
            place
            for place, owner, name in methods
            if (place[0], owner) in seen and (name in attributes or name.startswith("__"))
        )
        new = set(called).union(*(places for places, _ in uses)) - seen
    return seen
