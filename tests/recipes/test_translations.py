"""The language identification recipe's text, from a catalog of known messages."""

import shutil

from bsd_tools import bsd_environment
from support import ROOT, need, sh, write

CATALOG = r"""
msgid ""
msgstr "Content-Type: text/plain; charset=UTF-8\nLast-Translator: nobody in particular\n"
msgid "a"
msgstr "ÜBER %s Dateien,\nsiehe --help-all!"
msgid "b"
msgstr "Kurz"
"""


def test_messages_are_cleaned_without_gnu_tools():
    need(shutil.which("msgfmt"), "gettext is not installed")
    sh(f"msgfmt -o de/LC_MESSAGES/tool.mo {write('de/LC_MESSAGES/tool.po', CATALOG)}")
    done = sh(f"'{ROOT}/recipes/language_id/translations.sh' . de tool 10", env=bsd_environment("."))
    assert done.stdout == "de-1 über dateien siehe\n"
