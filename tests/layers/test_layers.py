"""Dependencies run one way, in the order of the module() lines of CMakeLists.txt.

Each test yields its faults, so that one run lists them all. It needs a finished build.
"""

import re
import subprocess
import unittest
from fnmatch import fnmatchcase

from cli.harness import BUILD
from layers.tree import MODULES, SRC, closure, module_of, read_files

DECIDING = "plan/* analysis/* policy/* site/*"
PURE_BASE = "base/arena.* base/error.* base/names.* base/quantity.* base/random.* base/stats.* "
PURE = f"{DECIDING} {PURE_BASE} base/text.* base/phrase.* base/counter_check.* base/least_squares.*"

# The readers and writers that lie beside the code that decides.
INPUT_AND_OUTPUT = """
    */files/* site/live/* */*_file.[ch] */*_files.[ch] analysis/logs/log_* analysis/runs/run_*
    analysis/compare/run_* analysis/codecarbon.*
"""

# All that pure code may take from other libraries. Add only what is itself pure.
PURE_IMPORTS = """
    malloc calloc realloc reallocarray free strdup strndup qsort qsort_r bsearch
    bcmp memchr memcmp memcpy memmove mempcpy memset
    basename snprintf vsnprintf strcasecmp strcasestr strchr strcmp strcpy strcspn strlen strsep
    strncasecmp strncmp strnlen strpbrk strrchr strspn strstr strtod strtol strverscmp
    gmtime_r strftime tolower __ctype_b_loc __ctype_tolower_loc
    ceil cos exp exp2 expm1 floor fmax fmin fmod hypot llround log log10 log1p log2 lround
    nearbyint pow round sin sincos sqrt tanh
    kiss_fftr kiss_fftr_alloc
    _GLOBAL_OFFSET_TABLE_ __stack_chk_fail __stack_chk_guard
"""

PRINTING = "stdout stderr printf vprintf puts putchar perror psignal error warnx vwarn*"
EXITING = "exit _exit _Exit quick_exit abort err errx verr* __assert_fail"
MAY_PRINT_OR_EXIT = {
    "sim/cupti/cupti.c": "abort",  # a simulated CUPTI that has been given no buffer
    "session/launch.c": "STDOUT_FILENO",  # a sidecar's pipe to its job
    "session/private_daemon.c": "abort STDERR_FILENO",  # rather than run a job as root, or unasked
}

SIMULATING = "sim/* cli/simulate.c cli/control_sweep.c cli/control_evaluate.c"

# The daemon's program lies among the commands, which do not link the daemon.
PROGRAMS = {"cli/wattshedd.c": {"daemon"}}

# All of the daemon that `top` shares, which is how to tell whose processes are on a GPU.
SHARED_BY_DAEMON = "daemon/client/* daemon/processes.* daemon/cgroups.*"

# The simulator and the tracer stand in for NVIDIA's libraries, or are loaded by them.
NVIDIA_SIDE = "gpu/* sim/*"
NVIDIA_NAME = re.compile(
    r"\b(?:nvml\w*|NVML_\w*|cuda(?:_\w*)?|cupti\w*|cu[A-Z]\w*|CU(?:DA_|PTI|_|[a-z])\w*)\b"
)
NVIDIA_SETTER = re.compile(r"\bnvml\w*(?:Set|Reset|Clear)[A-Z]\w*")

CURL_LOADER = "site/live/libcurl.c"

# The simulator is handed a profile, and names its passes as a graph does.
SIMULATOR_TYPES = "plan/profile.h plan/graph.h"

# Inside a training process: marks, messages, sizes, and the steering of the C API.
IN_LIBRARY = """
    rank/* base/* gpu/* tables/* daemon/client/* policy/budget/* policy/levers.c
    policy/files/policy_file.c policy/energy/size_curve.c
"""

# Public for tests, benchmarks or examples alone. Each is a way into its module, and not a part.
ENTRY_POINTS = """
    worker_open worker_turn replay_environment sim_open transformer_launch
    ppo_loss ppo_estimate_advantages session_free mix_locate
"""

# The policies that decide a job's clocks. Only the arbiter knows them.
POLICIES = """
    policy/energy/tuner.* policy/energy/straggler_control.* policy/energy/cap_control.*
    policy/energy/balance_control.* policy/kernels/region_tuner.*
"""
ARBITER = "policy/arbiter.c"


def among(name, patterns):
    return any(fnmatchcase(name, pattern) for pattern in patterns.split())


def is_pure(name):
    return among(name, PURE) and not among(name, INPUT_AND_OUTPUT)


def rule(find_faults):
    def test(self):
        if faults := sorted(set(find_faults(self))):
            self.fail("\n" + "\n".join(faults))

    return test


class Layers(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.named, cls.files = MODULES, read_files()
        cls.homes = {symbol: file.name for file in cls.files.values() for symbol in file.exports}

    def within(self, patterns):
        return [file for file in self.files.values() if among(file.name, patterns)]

    def outside(self, patterns):
        return [file for file in self.files.values() if not among(file.name, patterns)]

    def linked_by(self, name):
        return {self.homes[symbol] for symbol in self.files[name].imports & self.homes.keys()}

    def used_by(self, file):
        return file.includes | self.linked_by(file.name)

    @rule
    def test_modules_name_only_earlier_ones_and_so_form_no_cycle(self):
        earlier = set()
        for module, named in self.named.items():
            for other in named - earlier:
                yield f"{module} names {other}, which is not declared before it"
            earlier.add(module)

    @rule
    def test_files_use_only_what_their_module_may(self):
        for file in self.files.values():
            starts = {file.module} | PROGRAMS.get(file.name, set())
            allowed = closure(starts, lambda module: self.named.get(module, ()))
            for used in self.used_by(file):
                if module_of(used) not in allowed:
                    yield f"{file.name} uses {used}"

    @rule
    def test_modules_name_nothing_that_they_do_not_use(self):
        for module, named in self.named.items():
            used = {
                name
                for file in self.files.values()
                if file.module == module
                for name in self.used_by(file)
            }
            for other in named - set(map(module_of, used)):
                yield f"{module} names {other}, and has no use for it"

    @rule
    def test_pure_code_calls_only_what_is_pure(self):
        for file in filter(lambda file: is_pure(file.name), self.files.values()):
            for symbol in file.imports - set(PURE_IMPORTS.split()):
                if not is_pure(self.homes.get(symbol, "")):
                    yield f"{file.name} uses {symbol}"

    @rule
    def test_pure_code_has_no_writable_globals(self):
        for file in filter(lambda file: is_pure(file.name), self.files.values()):
            for symbol in file.writable:
                yield f"{file.name} can write to {symbol}"

    @rule
    def test_only_the_programs_print_or_exit(self):
        for file in self.outside("cli/*"):
            excused = {"_exit"} if "fork" in file.imports else set()  # which ends its own child
            excused |= set(MAY_PRINT_OR_EXIT.get(file.name, "").split())
            for symbol in file.imports - excused:
                if among(symbol, f"{PRINTING} {EXITING}"):
                    yield f"{file.name} uses {symbol}"
            for name in set(re.findall(r"\bSTD(?:OUT|ERR)_FILENO\b", file.code)) - excused:
                yield f"{file.name} uses {name}"

    @rule
    def test_only_gpu_and_sim_name_nvidias_libraries(self):
        for file in self.outside(NVIDIA_SIDE):
            for symbol in file.imports:
                loads = among(symbol, "dlopen dlmopen dlsym dlvsym") and file.name != CURL_LOADER
                if loads or among(symbol, "nvml[A-Z]* cu[A-Z]* cupti*"):
                    yield f"{file.name} uses {symbol}"
            for call in NVIDIA_NAME.findall(file.code):
                yield f"{file.name} uses {call}"

    @rule
    def test_only_its_own_program_carries_the_daemon(self):
        for file in self.outside(f"daemon/* {' '.join(PROGRAMS)}"):
            for used in self.used_by(file):
                if among(used, "daemon/*") and not among(used, SHARED_BY_DAEMON):
                    yield f"{file.name} uses {used}"

    @rule
    def test_only_the_screen_uses_ncurses(self):
        for file in self.outside("top/screen.c"):
            if "curses.h" in file.code:
                yield f"{file.name} uses ncurses"
        for built in ("libwattshed.so", "wattshedd"):
            dynamic = subprocess.check_output(["readelf", "-d", BUILD / built], text=True)
            for library in re.findall(r"\[(lib(?:ncurses|tinfo).*)\]", dynamic):
                yield f"{built} links {library}"

    @rule
    def test_no_program_links_libcurl_and_the_daemon_cannot_load_it(self):
        for file in self.outside(f"site/live/http.c {CURL_LOADER}"):
            if "site/live/libcurl.h" in file.includes:
                yield f"{file.name} uses libcurl"
        for built in ("libwattshed.so", "wattshedd", "wattshed"):
            if "libcurl" in subprocess.check_output(["readelf", "-d", BUILD / built], text=True):
                yield f"{built} links libcurl"
        if CURL_LOADER in closure(PROGRAMS, self.linked_by):
            yield "wattshedd can load libcurl"

    @rule
    def test_only_the_daemon_changes_a_gpu(self):
        declared = "".join(file.code for file in self.within("gpu/*.h"))
        setters = set(re.findall(r"\benum change (\w+)\(", declared))
        self.assertTrue(setters)
        for file in self.outside("daemon/*"):
            for setter in file.imports & setters:
                yield f"{file.name} uses {setter}"
        for file in self.outside("gpu/device.c gpu/nvml_abi.h sim/*"):
            for setter in NVIDIA_SETTER.findall(file.code):
                yield f"{file.name} uses {setter}"

    @rule
    def test_only_simulate_sweep_and_evaluate_use_the_simulator(self):
        for file in self.outside(SIMULATING):
            for used in self.used_by(file):
                if among(used, "sim/*"):
                    yield f"{file.name} uses {used}"

    @rule
    def test_the_simulator_shares_only_types_with_the_planners(self):
        declared = "".join(file.code for file in self.within(SIMULATOR_TYPES))
        inlined = set(re.findall(r"\bstatic inline [^(]*?(\w+)\(", declared))
        for file in filter(lambda file: file.module == "sim", self.files.values()):
            for used in self.used_by(file):
                if among(used, DECIDING) and not among(used, SIMULATOR_TYPES):
                    yield f"{file.name} uses {used}"
            for function in inlined & set(re.findall(r"(\w+)\(", file.code)):
                yield f"{file.name} uses {function}"

    @rule
    def test_only_the_arbiter_knows_a_policy(self):
        self.assertEqual(len(self.within(POLICIES)), 2 * len(POLICIES.split()))
        for file in self.outside(ARBITER):
            for used in self.used_by(file):
                if among(used, POLICIES) and used[:-2] != file.name[:-2]:
                    yield f"{file.name} uses {used}"
        for file in self.within(POLICIES):
            for used in self.used_by(file):
                if among(used, "policy/arbiter.*"):
                    yield f"{file.name} uses {used}"

    @rule
    def test_only_the_arbiter_can_write_the_whole_job_model(self):
        for file in self.outside(ARBITER):
            if re.search(r"(?<!const )struct job_model \*", file.code):
                yield f"{file.name} has a pointer to the job model that is not const"

    @rule
    def test_only_the_arbiter_leads_to_kernel_regions(self):
        for file in self.outside(f"{ARBITER} policy/kernels/* policy/files/kernel_*"):
            for used in self.linked_by(file.name) if file.name.endswith(".c") else ():
                if among(used, "policy/kernels/*"):
                    yield f"{file.name} uses {used}"

    @rule
    def test_the_library_carries_no_planner_and_no_server(self):
        for name in closure((file.name for file in self.within("rank/*.c")), self.linked_by):
            if not among(name, IN_LIBRARY):
                yield f"libwattshed.so carries {name}"
        dynamic = subprocess.check_output(["readelf", "-d", BUILD / "libwattshed.so"], text=True)
        for library in re.findall(r"\[(lib(?:event|nats).*)\]", dynamic):
            yield f"libwattshed.so links {library}"

    @rule
    def test_no_symbol_has_two_homes(self):
        """The linker would take whichever it met first, without a word."""
        for file in self.files.values():
            for symbol in file.exports - {"main"}:
                if self.homes[symbol] != file.name:
                    yield f"{file.name} and {self.homes[symbol]} both define {symbol}"

    @rule
    def test_nothing_is_public_that_need_not_be(self):
        scripts = "".join(script.read_text() for script in SRC.rglob("*.map"))
        exported = " ".join(re.findall(r"global:(.*?)(?:local:|})", scripts, re.S))
        unused = self.homes.keys() - set().union(*(file.imports for file in self.files.values()))
        for symbol in unused:
            if not among(symbol, f"main {exported.replace(';', ' ')} {ENTRY_POINTS}"):
                yield f"no other file uses {symbol} of {self.homes[symbol]}"
        for symbol in set(ENTRY_POINTS.split()) - unused:
            yield f"{symbol} need not be listed as an entry point"
