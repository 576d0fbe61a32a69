"""Expands a grammar of Python into random source.

A rule is a `name:` line, then indented lines of alternatives with ` | ` between them. `$name` is a
hole for a rule. Only the first line is used once the text is deep enough, so it must lead to an
end; a line that starts with `|` continues the one above.
In the result, `;` ends a statement and braces hold an indented block.
"""

import re


def parse(text):
    rules = {}
    for line in text.strip().splitlines():
        if line.startswith("    | "):
            rules[next(reversed(rules))][-1] += line[6:].split(" | ")
        elif line.startswith(" "):
            rules[next(reversed(rules))].append(line.strip().split(" | "))
        else:
            rules[line.removesuffix(":")] = []
    return rules


class Grammar:
    def __init__(self, rng, rules):
        self.rng, self.rules = rng, rules
        # Leaving out many alternatives makes each of the others meet more often.
        self.weights = {
            each: rng.choice([0.01, 0.3, 1, 3])
            for lines in rules.values()
            for line in lines
            for each in line
        }

    def pick(self, name, depth):
        ends, *others = self.rules[name]
        choices = [each for line in others for each in line]
        if not choices or self.rng.random() > 0.3 * depth:
            choices = ends
        return self.rng.choices(choices, [self.weights[each] for each in choices])[0]

    def expand(self, text, depth):
        def fill(hole):
            nesting = len(self.rules[hole[1]]) > 1
            return self.expand(self.pick(hole[1], depth), depth - nesting)

        return re.sub(r"\$(\w+)", fill, text)

    def source(self, text, depth):
        lines, level = [], 0
        for statement, mark in re.findall(r"([^{};\n]*)([{};\n]|$)", self.expand(text, depth)):
            if statement.strip():
                lines.append("    " * level + statement.strip() + "\n")
            level += (mark == "{") - (mark == "}")
        return "".join(lines)
