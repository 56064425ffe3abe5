"""The JSON reference against the code. The harness also checks each result of every other test."""

import json
import re

from . import reference
from .harness import ROOT, WATTSHED, Case

PROFILE = ROOT / "examples/profile.csv"


class Reference(Case):
    def test_a_key_of_no_result_or_of_another_is_noticed_at_any_depth(self):
        done = self.call(WATTSHED, "plan", "pipeline", PROFILE, "--microbatches=4", "--json")
        result = json.loads(done.stdout)
        self.assert_documented(result)
        result["ops"][0] |= {"novelty": 1, "nameplate_w": 2}
        self.assertEqual(reference.unlisted(result), {"novelty", "nameplate_w"})
        self.assertRaises(AssertionError, self.assert_documented, result)

    def test_every_listed_key_is_in_the_source(self):
        source = "".join(path.read_text() for path in (ROOT / "src").rglob("*.c"))
        first_cells = re.findall(r"^\| (`.*?) \|", reference.PAGE.read_text(), flags=re.MULTILINE)
        keys = reference.quoted(" ".join(first_cells))
        self.assertGreater(len(keys), 200)
        self.assertEqual(keys - set(re.findall(r'"(\w+)"', source)), set())
