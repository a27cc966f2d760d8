"""Runs the Python blocks of the page on standard input, in one namespace."""

import doctest
import sys

import pages

FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def main(page_name):
    names = {"__name__": "__main__"}
    runner = doctest.DocTestRunner(optionflags=FLAGS)
    for block in pages.blocks(sys.stdin.read()):
        if not block.runs:
            continue
        if block.language == "python":
            exec(compile("\n" * (block.line - 1) + block.text, page_name, "exec"), names)
        elif block.language == "pycon":
            parser = doctest.DocTestParser()
            test = parser.get_doctest(block.text, {}, page_name, page_name, block.line - 1)
            test.globs = names
            runner.run(test, clear_globs=False)
    return runner.failures


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
