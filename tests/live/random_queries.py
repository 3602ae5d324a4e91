"""Makes well-typed queries on query_workload's shop:order, which run live and over a trace."""

import random

OPERATORS = "+ - * / % & | ^ << >> == != < <= > >= && ||".split()
CASTS = [f"({sign}int{bits})" for sign in ("", "u") for bits in (8, 16, 32, 64)]


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.names = 0

    def pick(self, *choices):
        choice = self.random.choice(choices)
        return choice() if callable(choice) else choice

    def name(self, sigil):
        self.names += 1
        return f"{sigil}n{self.names}"

    def real(self):
        return self.pick("args.total", "args.ratio", "-args.total", "0.0", "1.5", "112.5")

    def string(self, depth=1):
        if depth and self.random.random() < 0.3:
            return f"({self.number(1)} ? {self.string(0)} : {self.string(0)})"
        return self.pick("args.name", "str(arg1)", "$s", '"ada"', '"the third"', '""', "comm",
                         "str(arg1, arg0 % 9)", "str(args.name, arg0)", "str($s, 4)")

    def number(self, depth=3):
        def inner():
            return self.number(depth - 1)

        if not depth:
            return self.pick("arg0", "arg2", "args.id", "args.delta", "args.arg5", "$a", "$b", "0",
                             "1", "7", "64", "-1", "0x80000000", "0x8000000000000000", "@kept[1]")
        return self.pick(
            inner, *[lambda: f"({inner()} {self.pick(*OPERATORS)} {inner()})"] * 6,
            lambda: f"{self.pick('-', '~', '!', *CASTS)}({inner()})",
            lambda: f"({inner()} ? {inner()} : {inner()})",
            lambda: f"({self.real()} {self.pick(*OPERATORS[10:16])} {self.pick(inner, self.real)})",
            lambda: f"{self.pick(*CASTS)}{self.real()}",
            lambda: f"({self.string()} {self.pick('==', '!=')} {self.string()})",
            lambda: f"strncmp({self.string()}, {self.string()}, {self.random.randrange(12)})",
            lambda: f"strcontains({self.string()}, {self.string(0)})",
            lambda: self.pick("$a++", "--$b", "len(@kept)", f"has_key(@kept, {inner()} % 4)",
                              f"({inner()}, {self.string()}).0"))

    def key(self):
        return self.pick("", lambda: f"[{self.number(1)}]", lambda: f"[{self.string()}]",
                         lambda: f"[{self.string(0)}, {self.number(1)}, {self.real()}]")

    def statement(self, depth, in_loop):
        def block(is_loop=in_loop):
            return self.block(2, depth - 1, is_loop)

        number = self.number
        leave = self.pick("break", "continue") if in_loop else "return"
        simple = [
            lambda: f"{self.pick('$a', '$b')} {self.pick('', *OPERATORS[:10])}= {number()};",
            lambda: f"$s = {self.string()};",
            lambda: f"{self.name('@')}{self.key()} = {self.pick(number, self.string, 'count()')};",
            lambda: f"{self.name('@')}{self.key()} = "
                    f"{self.pick('sum', 'min', 'max', 'avg', 'stats', 'hist')}({number()});",
            lambda: f"{self.name('@')}{self.key()} = lhist({number()}, -10, 50, 6);",
            lambda: f"@kept[{number(1)} % 4] {self.pick('', '+', '-', '^')}= {number(1)};",
            lambda: f"delete(@kept, {number(1)} % 4);",
            lambda: f'printf("%ld %s %g %s\\n", {number()}, {self.string()}, {self.real()}, text);',
            lambda: f"if ({number(1)}) {{ {leave}; }}"]
        counter = self.name("$")
        nested = [
            lambda: f"if ({number(2)}) {block()} else {block()}",
            lambda: f"unroll(2) {block()}",
            lambda: f"{counter} = 0; while ({counter}++ < arg0 % 4) {block(True)}",
            lambda: f"for ({counter} : 0..{number(1)} & 3) {block(True)}",
            lambda: f"for ({counter} : @kept) {{ $a += {counter}.0 ^ {counter}.1; }}"]
        return self.pick(*simple, *(nested if depth else []))

    def block(self, count, depth, in_loop):
        return "{ " + " ".join(self.statement(depth, in_loop) for _ in range(count)) + " }"

    def program(self):
        return ('BEGIN { @kept[1] = 5; } usdt:shop:order { $a = args.delta; $b = arg0; $s = "s";\n'
                f"if (1) {self.block(10, 2, False)} print(($a, $b, $s)); }}")
