"""The sizes that the hooks give for a loop's microbatches, and when they give them.

`verdicts` has a word for each marked step, with a letter for each microbatch:

    E  its size was given early, before the model ran
    L  it was given late, as the backward pass began
    -  none was given
    w  a wrong one was given, and withdrawn or replaced
    X  a wrong one was left standing
"""

import queue
import re
import threading
import unittest
import weakref
from collections import OrderedDict, UserDict, deque
from itertools import chain, islice
from unittest import mock

import torch
import trl
from accelerate import PartialState, data_loader, skip_first_batches
from torch import nn
from torch.utils.data import DataLoader, IterableDataset

from frameworks.mark_log import log, record, record_ranks
from frameworks.sft_job import join_accelerate, make_model, make_trainer, text
from wattshed import Job, _loaders, _sizes

ROWS = 2


def log_sizes():
    Job.microbatch_size = lambda job, microbatch, *size: log("s{}={}/{}".format(microbatch, *size))


def log_model(ids):
    if torch.is_grad_enabled():
        log(f"m={ids.numel()}/{len(ids)}")


def verdicts(steps):
    def letters(step):
        given = {}
        for word in re.split(r"[\s\[\]]+", step):
            name, _, size = word.partition("=")
            if name == "m":
                true, early = size, {microbatch: sizes[-1] for microbatch, sizes in given.items()}
            elif re.fullmatch(r"s\d+", name):
                given.setdefault(name[1:], []).append(size)
            elif re.fullmatch(r"B\d+", name):
                yield true, early.get(name[1:]), given.setdefault(name[1:], ["0/0"])

    def letter(true, early, sizes):
        if sizes[-1] not in (true, "0/0"):
            return "X"
        if set(sizes) - {true, "0/0"}:
            return "w"
        return "-" if sizes[-1] != true else "E" if early == true else "L"

    words = ("".join(letter(*each) for each in list(letters(step))) for step in steps)
    return " ".join(filter(None, words))


class Model(nn.Embedding):
    def __init__(self, shows_shapes):
        super().__init__(2, 3)
        self.shows_shapes = shows_shapes

    def forward(self, ids):
        log_model(ids)
        return super().forward(ids if self.shows_shapes else ids[0, 0]).square().mean()


def batch_of(lengths):
    return {"input_ids": torch.ones(len(lengths), max(lengths), dtype=torch.long)}


def loader(batches, shortest=10, **options):
    lengths = [shortest + batch for batch in range(batches) for _ in range(ROWS)]
    return DataLoader(lengths, ROWS, collate_fn=batch_of, **options)


def epochs(data, count):
    return chain.from_iterable([data] * count)


def prefetch(batches, ahead):
    """Copies each batch, as moving it to a GPU would."""
    copies = ({"input_ids": batch["input_ids"].clone()} for batch in batches)
    waiting = deque(islice(copies, ahead))
    for batch in copies:
        waiting.append(batch)
        yield waiting.popleft()
    yield from waiting


def in_thread(batches, ahead):
    """Each batch is fetched by another thread, which the script waits for so that tests repeat."""
    asked, answers = queue.Queue(), queue.Queue()

    def fetch():
        while asked.get():
            answers.put(next(batches, None))

    threading.Thread(target=fetch, daemon=True).start()
    return prefetch(iter(lambda: asked.put(True) or answers.get(), None), ahead)


class Training:
    def __init__(self, shows_shapes):
        self.model = Model(shows_shapes)
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=0.01)

    def run(self, batches, microbatches=1, *, at_once=False, repeats=1, after_step=None):
        batches = iter(batches)
        while True:
            step, passes = islice(batches, microbatches), 0
            for batch in list(step) if at_once else step:
                for _ in range(repeats):
                    self.model(batch["input_ids"]).backward()
                    passes += 1
            if not passes:
                return
            self.optimizer.step()
            if after_step:
                after_step()

    def evaluate(self, batches):
        for batch in batches:
            with torch.no_grad():
                self.model(batch["input_ids"])


def train(script, shows_shapes):
    log_sizes()
    return SCRIPTS[script](Training(shows_shapes))


def peek_first(training):
    data = loader(6)
    next(iter(data))
    training.run(data)


def peek_at_the_same_iterator(training):
    batches = iter(loader(7))
    next(batches)
    training.run(batches)


def peek_midway(training):
    data = loader(9)
    batches = iter(data)
    training.run(islice(batches, 4))
    next(iter(data))
    training.run(batches)


def short_last_steps(training):
    data = loader(7)
    for _ in range(2):
        training.run(data, 2, at_once=True)


def stop_early(training):
    data = loader(9)
    for _ in range(2):
        training.run(islice(data, 4))


def break_after_fetching(training):
    data = loader(9)
    for _ in range(2):
        training.run(batch for batch, _ in zip(data, range(4)))


def break_while_prefetching(training):
    data = loader(12)
    for _ in range(2):
        training.run(islice(prefetch(data, 2), 5))


def evaluate_on_the_training_data(training):
    data = loader(4)
    training.run(data)
    with torch.no_grad():
        training.evaluate(data)
    training.run(data)


def reuse_batches(training):
    training.run(batch for batch in loader(8) for _ in range(3))


def keeps_no_batch(training):
    batches = iter(loader(6))
    training.run(islice(batches, 4))
    return weakref.ref(next(batches)["input_ids"])() is None


class Nested(IterableDataset):
    def __iter__(self):
        return iter(loader(5))


def unreadable(training):
    with mock.patch.object(_loaders, "size_of", side_effect=KeyError):
        training.run(loader(4))


def compiled(training):
    embed = torch.compile(nn.Embedding(2, 3), backend="aot_eager", dynamic=True, fullgraph=True)
    training.model = lambda ids: log_model(ids) or embed(ids).sum()
    training.run(prefetch(loader(5), 1))


def count_graphs_read(training, batches):
    with mock.patch.object(_sizes, "_leading_dimensions", wraps=_sizes._leading_dimensions) as read:
        training.run(batches)
    return read.call_count


SCRIPTS = {
    "one at a time": lambda it: it.run(loader(6), 2),
    "at once": lambda it: it.run(loader(6), 2, at_once=True),
    "workers": lambda it: it.run(epochs(loader(3, num_workers=1, persistent_workers=True), 2)),
    "nested": lambda it: it.run(DataLoader(Nested(), None)),
    "nested in a worker": lambda it: it.run(DataLoader(Nested(), None, num_workers=1)),
    "one ahead": lambda it: it.run(prefetch(loader(8), 1), 2),
    "three ahead": lambda it: it.run(prefetch(epochs(loader(4), 3), 3)),
    "ahead in each epoch": lambda it: [it.run(prefetch(data, 2)) for data in [loader(6)] * 2],
    "thread": lambda it: it.run(in_thread(epochs(loader(6), 2), 3), 2),
    "evaluation": lambda it: it.run(loader(10), 2, after_step=lambda: it.evaluate(loader(2, 50))),
    "evaluation while ahead": lambda it: it.run(
        prefetch(loader(12), 2), 2, after_step=lambda: it.evaluate(loader(3, 50))
    ),
    "evaluation on the training data": evaluate_on_the_training_data,
    "peek first": peek_first,
    "peek at the same iterator": peek_at_the_same_iterator,
    "peek midway": peek_midway,
    "short last steps": short_last_steps,
    "stop early": stop_early,
    "break after fetching": break_after_fetching,
    "break while prefetching": break_while_prefetching,
    "new loaders": lambda it: [it.run(loader(4, shortest)) for shortest in (10, 20)],
    "resume": lambda it: it.run(islice(loader(608), 600, None), 2),
    "drop one": lambda it: it.run(batch for at, batch in enumerate(loader(9)) if at != 4),
    "repeats": lambda it: it.run(loader(8), 2, repeats=2),
    "repeats while ahead": lambda it: it.run(prefetch(loader(8), 1), 2, repeats=2),
    "compiled": compiled,
    "reuse": reuse_batches,
    "two loaders": lambda it: it.run(first for first, _ in zip(loader(5), loader(5))),
    "keeps no batch": keeps_no_batch,
    "unreadable": unreadable,
    "plain cost": lambda it: count_graphs_read(it, loader(100)),
    "prefetching cost": lambda it: count_graphs_read(it, prefetch(loader(100), 1)),
}


class Loops(unittest.TestCase):
    maxDiff = None

    def run_script(self, script, shows_shapes=True):
        run = record(train, script, shows_shapes)
        self.assertEqual(run.stderr, "")
        return run

    def assert_verdicts(self, expected, shows_shapes=True):
        found = {name: verdicts(self.run_script(name, shows_shapes).steps) for name in expected}
        self.assertEqual(found, expected)

    def test_a_size_is_given_as_its_batch_is_fetched(self):
        self.assertEqual(
            self.run_script("one at a time").steps,
            ["F0[s0=28/2 m=28/2] B0[] F1[s1=30/2 m=30/2] B1[] O[]"],
        )
        self.assertEqual(
            self.run_script("at once").steps,
            ["F0[s0=28/2 s1=30/2 m=28/2] B0[] F1[m=30/2] B1[] O[]"],
        )

    def test_the_size_of_a_batch_that_was_fetched_earlier_is_given_as_its_step_begins(self):
        self.assertEqual(
            self.run_script("one ahead").steps[0],
            "s0=28/2 F0[s1=30/2 m=28/2] B0[] F1[m=30/2] B1[] O[]",
        )

    def test_counting_is_enough_where_every_batch_is_used_as_it_comes(self):
        expected = {
            "workers": "E E E E",
            "nested": "E E E",
            "nested in a worker": "E E E",
            "peek first": "E E E E",
            "short last steps": "EE E EE EE EE E",
            "stop early": "E E E E E E",
            "repeats": "EEEE EEEE",
            "evaluation": "EE EE EE",
            "evaluation on the training data": "E E E E E E",
            "new loaders": "E E - E E E",
        }
        self.assert_verdicts(expected, shows_shapes=False)

    def test_the_graph_tells_prefetched_batches_from_skipped_ones(self):
        expected = {
            "three ahead": "L E E E E E E E E E",
            "ahead in each epoch": "L E E E E E E E E E",
            "thread": "EE EE EE EE",
            "evaluation while ahead": "EE EE EE EE",
            "repeats while ahead": "EEEE EEEE",
            "peek at the same iterator": "L E E E",
            "resume": "EE EE",
            "compiled": "L E E",
        }
        self.assert_verdicts(expected)

    def test_a_match_that_is_lost_is_withdrawn_and_found_again(self):
        expected = {
            "peek midway": "E E - L E E E",
            "drop one": "E E w L E E",
            "break after fetching": "E E w - E E",
            "break while prefetching": "L E E w - L E E",
        }
        self.assert_verdicts(expected)

    def test_no_size_is_given_in_doubt(self):
        expected = {"one ahead": "-- --", "resume": "-- --", "two loaders": "- - -"}
        self.assert_verdicts(expected, shows_shapes=False)
        self.assertRegex(verdicts(self.run_script("reuse").steps), r"\A[-EL ]+\Z")

    def test_graphs_are_seldom_read(self):
        self.assertEqual(self.run_script("plain cost").result, 0)
        self.assertLess(self.run_script("prefetching cost").result, 10)

    def test_no_batch_is_kept_alive(self):
        self.assertTrue(self.run_script("keeps no batch").result)

    def test_a_batch_that_cannot_be_read_stops_only_the_sizes(self):
        run = record(train, "unreadable", True)
        self.assertEqual(verdicts(run.steps), "- -")
        self.assertRegex(run.stderr, r"\Awattshed: reading batches' sizes is disabled .*\n\Z")


class Batches(unittest.TestCase):
    def test_the_size_comes_from_the_inputs_shape_without_reading_them(self):
        ids, labels = torch.empty(3, 5, device="meta"), torch.empty(3, device="meta")
        for batch, size in (
            (ids, (15, 3)),
            (labels, (3, 0)),
            ((labels, ids), (15, 3)),
            ([{"text": ["a"], "input": ids}, labels], (15, 3)),
            (OrderedDict(pixel_values=torch.empty(3, 9), input_ids=ids), (15, 3)),
            (UserDict(labels=labels, tokens=ids), (15, 3)),
            ([{"prompt": "a", "input_ids": [1, 2]}], (0, 0)),
            ([labels] * 17, (0, 0)),
            ("text", (0, 0)),
            (
                torch.nested.nested_tensor([torch.ones(2), torch.ones(3)], layout=torch.jagged),
                (0, 0),
            ),
        ):
            with self.subTest(batch=batch):
                self.assertEqual(_loaders.size_of(batch)[:2], size)


def with_accelerate():
    """Only the first rank reads a dispatched loader, and each gets half of every batch."""
    log_sizes()
    join_accelerate()
    device, training = PartialState(cpu=True).device, Training(shows_shapes=False)
    for options in {"dispatch_batches": True, "split_batches": True, "put_on_device": True}, {}:
        data = data_loader.prepare_data_loader(loader(8 if options else 16), device, **options)
        training.run(skip_first_batches(data, 2), 2)
        training.run(epochs(data, 2), 2)


def with_trainers():
    def log_inputs(_, args, inputs):
        log_model(inputs["input_ids"])

    def run(*arguments, **settings):
        trainer = make_trainer(
            *arguments, max_steps=8, eval_steps=3, save_strategy="no", **settings
        )
        trainer.model.model.register_forward_pre_hook(log_inputs, with_kwargs=True)
        trainer.train()

    log_sizes()
    texts = [{"text": text(words)} for words in range(3, 21)]
    run(trl.SFTTrainer, trl.SFTConfig, texts)
    run(trl.SFTTrainer, trl.SFTConfig, texts * 2, packing=True, max_length=25)
    run(trl.SFTTrainer, trl.SFTConfig, texts, padding_free=True, max_length=None)
    pairs = [{"prompt": "w1 ", "chosen": each["text"], "rejected": "w0"} for each in texts]
    run(trl.DPOTrainer, trl.DPOConfig, pairs, {"ref_model": make_model()})


class Frameworks(unittest.TestCase):
    maxDiff = None

    def test_accelerates_loaders_which_read_ahead_dispatch_and_skip(self):
        first_epoch = "-- EE EE EE"
        for run in record_ranks(2, with_accelerate):
            expected = f"EE {first_epoch} EE EE EE EE -- EE EE {first_epoch} EE EE EE EE"
            self.assertEqual(verdicts(run.steps), expected)

    def test_trls_trainers_through_evaluations_and_epochs(self):
        run = record(with_trainers)
        self.assertNotIn("wattshed", run.stderr)
        # A new loader takes two steps to match, and an epoch of nine batches ends with a short one.
        steps = "EE EE E EE EE EE"
        self.assertRegex(verdicts(run.steps), rf"\A{steps}( -- -[-L] {steps}){{3}}\Z")
        self.assertRegex(run.steps[0], r"\AF0\[s0=\S+ s1=\S+ m=", "both come before any pass")
