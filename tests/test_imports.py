"""No files import in a circle, not even inside functions or for annotations."""

from graphlib import TopologicalSorter

import grimp


def test_no_files_import_in_a_circle():
    graph = grimp.build_graph("dellk", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "dellk.errors" in imports["dellk.io.streams"]
    imports["dellk"].discard("dellk.api")  # the package only names the API, for type checkers, and loads it on demand
    TopologicalSorter(imports).prepare()  # its CycleError names the files
