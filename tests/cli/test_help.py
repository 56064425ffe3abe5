"""Help, manual pages and completion, which all come from the commands' tables."""

import json
import os
import pty
import re
import select
import shutil
import subprocess
import unittest
from pathlib import Path

from .harness import BUILD, WATTSHED, WATTSHEDD, Case

BASH_COMPLETION = Path("/usr/share/bash-completion/bash_completion")


def help_of(*command):
    return subprocess.run([*command, "--help"], capture_output=True, text=True, check=True).stdout


def commands():
    listing = help_of(WATTSHED).partition("Commands:\n")[2]
    return re.findall(r"^  ([a-z]+(?: [a-z]+)?)  ", listing, re.MULTILINE)


def options_in(text):
    return re.findall(r"^  (?:-\w, )?(--[\w-]+)", text, re.MULTILINE)


class Help(Case):
    def test_every_command_is_described_within_a_terminals_width(self):
        self.assertGreater(len(commands()), 20)
        for command in [[WATTSHEDD], *([WATTSHED, *name.split()] for name in commands())]:
            with self.subTest(command):
                text = help_of(*command)
                self.assertIn("\nExample:\n", text)
                self.assertLessEqual(max(map(len, text.splitlines())), 80)

    def test_half_a_commands_name_lists_the_rest(self):
        for words, status in (["fleet"], 2), (["fleet", "frob"], 2), (["fleet", "-h"], 0):
            done = self.call(WATTSHED, *words, status=status)
            self.assertIn("  fleet allocate ", done.stdout + done.stderr)
            self.assertNotIn("  measure ", done.stdout + done.stderr)
        self.assertIn(
            'no command "fleet frob"', self.call(WATTSHED, "fleet", "frob", status=2).stderr
        )

    def test_help_is_also_a_word(self):
        for words in [], ["run"], ["plan", "kernels"], ["plan"]:
            self.assertEqual(self.call(WATTSHED, "help", *words).stdout, help_of(WATTSHED, *words))

    def test_options_for_wattsheds_own_parts_are_not_shown(self):
        self.assertNotIn("--sidecar", help_of(WATTSHED, "run"))
        self.assertNotIn("--private", help_of(WATTSHEDD))


@unittest.skipUnless(shutil.which("mandoc"), "mandoc is not installed")
class Manual(Case):
    def test_each_command_has_a_well_formed_page_with_its_options(self):
        pages = {"man8/wattshedd.8": [WATTSHEDD], "man1/wattshed.1": [WATTSHED]}
        for name in commands():
            pages[f"man1/wattshed-{name.replace(' ', '-')}.1"] = [WATTSHED, *name.split()]
        for program in WATTSHED, WATTSHEDD:
            self.call(program, "--manual", ".", env={"SOURCE_DATE_EPOCH": "86400"})
        self.assertCountEqual(self.folder.glob("*/*"), [self.folder / page for page in pages])
        self.assertEqual(self.call("mandoc", "-Tlint", "-Wwarning", *pages).stdout, "")

        for page, command in pages.items():
            text = re.sub(".\b", "", self.call("mandoc", "-Tascii", page).stdout)
            self.assertIn("1970-01-02", text)
            shown = re.findall(r"^ {7}(?:-\w, )?(--[\w-]+)", text.partition("OPTIONS\n")[2], re.M)
            self.assertLessEqual(set(options_in(help_of(*command))), set(shown), page)


class Completion(Case):
    def offers(self, *words, program=WATTSHED):
        lines = self.call(program, "--complete", *words).stdout.splitlines()
        return [line.partition("\t")[0] for line in lines]

    def test_every_command_and_option_of_the_help_is_offered(self):
        self.assertCountEqual(self.offers(""), {name.split()[0] for name in commands()})
        for words in map(str.split, commands()):
            self.assertIn(words[-1], self.offers(*words))
            options = options_in(help_of(WATTSHED, *words))
            self.assertEqual(self.offers(*words, "--"), [*options, "--help"])
        self.assertEqual(self.offers("--re", program=WATTSHEDD), ["--restore"])

    def test_what_is_offered_follows_from_the_place(self):
        for words, offers in (
            (["frob", ""], []),
            (["plan", "frob", ""], []),
            (["analyze", "a.csv", ""], [":files"]),
            (["analyze", "a.csv", "--ht"], ["--html"]),
            (["analyze", "--budget", ""], []),
            (["run", "-o", ""], [":folders"]),
            (["run", "--html=a"], [":files"]),
            (["run", ""], [":command 1"]),
            (["run", "--slowdown", "2%", "--", "pyth"], [":command 4"]),
            (["run", "--sudo", "python", "--js"], [":command 2"]),
            (["simulate", "--model=h"], ["--model=h100"]),
            (["control", "sweep", "--levers", "clock,pa"], ["clock,pause"]),
            (["predict", "--schedule", "gp"], ["gpipe"]),
            (["predict", "--schedule", "./"], [":files"]),
            (["completion", "f"], ["fish"]),
        ):
            with self.subTest(words):
                self.assertEqual(self.offers(*words), offers)

    def test_the_levers_that_are_named_are_those_that_a_sweep_tries(self):
        sweep = WATTSHED, "control", "sweep", "--job=sharded", "--rounds=2"
        tried = json.loads(self.call(*sweep, "--json").stdout)["levers"]
        *others, last = names = [lever["lever"] for lever in tried]
        self.assertEqual(self.offers("control", "sweep", "--levers", ""), names)
        refusal = self.call(*sweep, "--levers=frob", status=2).stderr
        self.assertIn(f"(there are {', '.join(others)} and {last})", refusal)

    def test_an_unknown_shell_is_refused(self):
        self.assertIn(
            "bash, zsh or fish", self.call(WATTSHED, "completion", "csh", status=2).stderr
        )


class Shells(Case):
    """Each line is typed with a tab at its end, and must become the other."""

    LINES = (
        ("wattshed fleet al", "wattshed fleet allocate"),
        ("wattshed run --slowd", "wattshed run --slowdown"),
        ("wattshed simulate --model=h", "wattshed simulate --model=h100"),
        ("wattshed analyze po", "wattshed analyze power.csv"),
        ("wattshed run --html=pa", "wattshed run --html=page.html"),
        ("wattshed run -o ru", "wattshed run -o runs/"),
        ("wattshed simulate -- wattshed mea", "wattshed simulate -- wattshed measure"),
        ("wattshed run --budget=1kW -- cat po", "wattshed run --budget=1kW -- cat power.csv"),
        ("wattshedd --allow", "wattshedd --allow-user"),
    )

    def setUp(self):
        super().setUp()
        (self.folder / "runs").mkdir()
        for name in "power.csv", "page.html", "rules.txt":
            (self.folder / name).touch()
        path = f"{BUILD}:{os.environ['PATH']}"
        self.env = {"PATH": path, "HOME": str(self.folder), "TERM": "dumb"}

    def check_at_terminal(self, shell, setup):
        """Ctrl-A puts an echo before each completed line."""
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        with subprocess.Popen(
            ["setsid", "--ctty", *shell], cwd=self.folder, env=self.env, **streams
        ) as process:
            os.close(theirs)
            try:
                self.assertEqual(self.answer(ours, f"{setup}; echo 'is'':' ready"), "ready")
                for typed, whole in self.LINES:
                    answer = self.answer(ours, f"{typed}\t\x01echo 'is'':' ")
                    self.assertEqual(answer.rstrip("/"), whole.rstrip("/"))
            finally:
                process.kill()

    def answer(self, terminal, line):
        os.write(terminal, f"{line}\n".encode())
        seen = b""
        while not (found := re.search(rb"is: (.*)\r\n", seen)):
            self.assertTrue(select.select([terminal], [], [], 30)[0], seen)
            seen += os.read(terminal, 4096)
        return found[1].decode()

    @unittest.skipUnless(BASH_COMPLETION.exists(), "bash-completion is not installed")
    def test_bash(self):
        setup = f"source {BASH_COMPLETION}; source <(wattshed completion bash)"
        self.check_at_terminal(["bash", "--norc", "-i"], setup)

    @unittest.skipUnless(shutil.which("zsh"), "zsh is not installed")
    def test_zsh_as_a_package_installs_it(self):
        script = self.call(WATTSHED, "completion", "zsh").stdout
        (self.folder / "runs/_wattshed").write_text(script)
        setup = "bindkey -e; fpath+=($PWD/runs); autoload compinit; compinit -u -D"
        self.check_at_terminal(["zsh", "-f", "-i"], setup)

    @unittest.skipUnless(shutil.which("fish"), "fish is not installed")
    def test_fish(self):
        for typed, whole in self.LINES:
            script = "wattshed completion fish | source; complete -C $argv[1]"
            offers = self.call("fish", "-N", "-c", script, typed, env=self.env).stdout.splitlines()
            self.assertEqual([offer.partition("\t")[0] for offer in offers], whole.split()[-1:])
