"""same_answers.py COMMAND... -- ARGUMENT...

Gives standard input and the arguments to each command. Prints their output if all agree.
"""

import itertools
import shlex
import subprocess
import sys


def main(words):
    commands, arguments = words[: words.index("--")], words[words.index("--") + 1 :]
    requests = sys.stdin.buffer.read()
    first, *others = (
        subprocess.run(shlex.split(command) + arguments, input=requests, stdout=subprocess.PIPE)
        for command in commands
    )
    for other in others:
        lines = itertools.zip_longest(first.stdout.splitlines(), other.stdout.splitlines())
        for number, (a, b) in enumerate(lines, 1):
            if a != b:
                return (
                    f"{a!r:.300}\n{b!r:.300}\nline {number} differs from {shlex.join(other.args)}"
                )
    sys.stdout.buffer.write(first.stdout)
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
