"""The manual holds together."""

import re
import subprocess
import unittest

from cli.harness import BUILD, ROOT

from .pages import PAGES, prose_of

# Those of Slurm, launchers, the Trainer, NVIDIA's tools and CMake.
OTHERS_OPTIONS = """
    --gpu-freq --nnodes --num_machines --query-gpu --report --format --install --prefix
    --logging_steps --push_to_hub --bf16
"""


def links_of(page):
    for link in re.findall(r"\]\((?!https?:)([^)]*)\)", prose_of(page)):
        path, _, anchor = link.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose_of(page))
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


class Manual(unittest.TestCase):
    def test_every_link_leads_somewhere(self):
        for page in PAGES:
            for target, anchor in links_of(page):
                with self.subTest(page=page.name, target=target.name, anchor=anchor):
                    self.assertTrue(target.exists())
                    if anchor:
                        self.assertIn(anchor, anchors_of(target))

    def test_the_readme_leads_to_every_page(self):
        self.assertLessEqual(set(PAGES[1:]), {target for target, _ in links_of(PAGES[0])})

    def test_every_file_that_the_architecture_names_exists(self):
        paths = re.findall(r"`(\w+/[\w./]*)`", prose_of(ROOT / "docs/architecture.md"))
        self.assertGreater(len(paths), 50)
        for path in set(paths) - {"build/"}:
            self.assertTrue((ROOT / "src" / path).exists() or (ROOT / path).exists(), path)

    def test_no_example_escapes_the_tests_by_being_indented(self):
        for page in PAGES:
            self.assertNotRegex(prose_of(page), r"\n\n {4,}\S", page.name)

    def test_every_option_that_is_named_exists(self):
        known = set(re.findall(r"--[a-z][\w-]+", (ROOT / "docs/reference/commands.md").read_text()))
        others = OTHERS_OPTIONS.split()
        for page in PAGES[1:]:
            named = set(re.findall(r"(?<![\w-])--[a-z][\w-]+", prose_of(page)))
            self.assertEqual(named - known - set(others), set(), page.name)

    def test_the_commands_are_as_their_help_describes_them(self):
        written = subprocess.check_output([ROOT / "scripts/commands.sh", BUILD], text=True)
        page = ROOT / "docs/reference/commands.md"
        self.assertEqual(page.read_text(), written, "run make format")
