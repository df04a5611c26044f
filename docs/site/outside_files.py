"""An MkDocs hook that brings in what lies outside docs/: the README, and the files that pages link to.

Links are written to work in the repository. Here they are pointed at a page made of the file. A link to a
file that does not exist gets no page, so MkDocs reports it.
"""

import os
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel

REPOSITORY = Path(__file__).resolve().parents[2]
README = REPOSITORY / "README.md"
_LINK = re.compile(r"(?<=\]\()(?!\w+:)[^)#\s]+")
_LANGUAGES = {".py": "python", ".yaml": "yaml", ".json": "json", ".toml": "toml"}


def on_files(files: Files, config: MkDocsConfig) -> Files:
    docs = Path(config.docs_dir).resolve()
    pages = [(docs / file.src_uri, file) for file in files.documentation_pages()]

    def address(path: Path) -> str:
        if path.is_relative_to(docs):
            return path.relative_to(docs).as_posix()
        if path == README:
            return "index.md"
        # MkDocs would take README.md for its folder's index.
        return f"source/{os.path.relpath(path, REPOSITORY)}.md"

    def bring_in(path: Path) -> None:
        if path.is_file() and not files.get_file_from_path(address(path)):
            file = File.generated(config, address(path), content=_as_page(path))
            file.inclusion = InclusionLevel.INCLUDED if path == README else InclusionLevel.NOT_IN_NAV
            files.append(file)
            if path.suffix == ".md":
                pages.append((path, file))

    def relink(source: Path, file: File) -> None:
        def relative(link: re.Match[str]) -> str:
            target = (source.parent / link[0]).resolve()
            bring_in(target)
            return os.path.relpath(address(target), Path(file.src_uri).parent)

        file.content_string = _LINK.sub(relative, file.content_string)

    bring_in(README)
    while pages:
        relink(*pages.pop())
    return files


def _as_page(path: Path) -> str:
    if path.suffix == ".md":
        return path.read_text()
    title, language = os.path.relpath(path, REPOSITORY), _LANGUAGES.get(path.suffix, "text")
    return f"---\nsearch: {{exclude: true}}\n---\n# `{title}`\n\n````{language}\n{path.read_text()}````\n"
